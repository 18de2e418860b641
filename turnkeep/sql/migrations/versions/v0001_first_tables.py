"""The first tables."""

from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_TYPES: dict[str, Any] = {
    "key": sa.Text().with_variant(sa.Text(collation="C"), "postgresql"),
    "text": sa.Text(),
    "time": sa.DateTime(timezone=True),
    "integer": sa.Integer(),
    "biginteger": sa.BigInteger(),
    "double": sa.Double(),
    "boolean": sa.Boolean(),
    "largebinary": sa.LargeBinary(),
}

# Each table's primary key after `app`, its other columns, and its indexes. A column is `name:type`,
# or just `name` for the type `key`. "?" marks one that may be null.
_TABLES: dict[str, tuple[str, str, list[str]]] = {
    "apps": ("", "id writes:biginteger", []),
    "tenants": ("tenant_hash", "tenant:text? sealed:text", []),
    "sessions": ("root", "tenant_hash session:text? sealed:text", ["tenant_hash"]),
    "turns": (
        "key",
        (
            "id root session_hash tenant_hash tenant:text? session:text? sender:text? parent:text? "
            "agent:text? status error_code:text? created_at:time started_at:time? ended_at:time? "
            "last_rev:integer search:text? sealed:text"
        ),
        ["id", "root key", "status key", "tenant_hash key"],
    ),
    "tags": ("hash turn", "kind name_hash name:text? value:text? sealed:text", ["turn name_hash"]),
    "steps": (
        "turn rev:integer",
        "kind agent:text? tool:text? status started_at:time? ended_at:time?",
        [],
    ),
    "usage": (
        "turn id",
        (
            "root? tenant_hash tenant:text? kind agent model at:time day requests:biginteger "
            "input_tokens:biginteger output_tokens:biginteger cache_read_tokens:biginteger "
            "cache_write_tokens:biginteger cost:double unpriced_requests:biginteger"
        ),
        ["at", "root", "tenant_hash at"],
    ),
    "usage_totals": (
        "span at:time tenant_hash agent model",
        (
            "tenant:text? day requests:biginteger input_tokens:biginteger output_tokens:biginteger "
            "cache_read_tokens:biginteger cache_write_tokens:biginteger cost:double "
            "unpriced_requests:biginteger"
        ),
        [],
    ),
    "decisions": (
        "position",
        (
            "ask root tenant_hash tenant:text? session:text? turn_id at:time verdict person:text? "
            "person_hash? agent tool? waited:double? only_here:boolean keep_until:time? sealed:text"
        ),
        ["ask", "at", "keep_until", "person_hash position", "root", "tool position"],
    ),
    "archives": ("root part:integer", "version data:largebinary", []),
}


def upgrade() -> None:
    for name, (key, others, indexes) in _TABLES.items():
        table = f"turnkeep_{name}"
        op.create_table(
            table,
            *(_column(each, is_key=True) for each in ("app", *key.split())),
            *(_column(each, is_key=False) for each in others.split()),
        )
        for columns in map(str.split, indexes):
            op.create_index("_".join([table, *columns]), table, ["app", *columns])
    if op.get_bind().dialect.name == "postgresql":
        _index_text()


def _column(described: str, *, is_key: bool) -> sa.Column[Any]:
    name, _, type_ = described.removesuffix("?").partition(":")
    return sa.Column(
        name, _TYPES[type_ or "key"], primary_key=is_key, nullable=described[-1] == "?"
    )


def _index_text() -> None:
    """Without the extension, or the right to add it, a search reads every row in its period."""
    with suppress(sa.exc.DBAPIError), op.get_bind().begin_nested():
        op.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
        op.execute(
            "CREATE INDEX turnkeep_turns_search ON turnkeep_turns USING gin (search gin_trgm_ops)"
        )
