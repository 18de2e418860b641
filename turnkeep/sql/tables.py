"""The tables, as docs/database.md describes them. A change needs a file in `migrations/versions`.

Queries use only hashes and columns that hold no user's text, so they work under encryption.
"""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)
from sqlalchemy.engine import Dialect

from turnkeep.core.messages import Usage
from turnkeep.core.text import storable


class AnyText(TypeDecorator[str]):
    """Postgres cannot hold a NUL."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value).replace("\0", "\ufffd")


class Key(AnyText):
    """Sorts by bytes, as Redis's indexes do."""

    impl = Text().with_variant(Text(collation="C"), "postgresql")  # type: ignore[assignment]
    cache_ok = True


class Time(TypeDecorator[datetime]):
    """SQLite keeps no time zone, so every time is in UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC)


metadata = MetaData()
USAGE = list(Usage.model_fields)


def _table(name: str, *columns: Column[Any], indexes: tuple[str, ...] = ()) -> Table:
    made = (Index(f"turnkeep_{name}_{'_'.join(i.split())}", "app", *i.split()) for i in indexes)
    return Table(f"turnkeep_{name}", metadata, _id("app"), *columns, *made)


def _id(name: str, type_: Any = Key) -> Column[Any]:
    return Column(name, type_, primary_key=True)


def _has(name: str, type_: Any = Key) -> Column[Any]:
    return Column(name, type_, nullable=False)


def _plain(name: str) -> Column[str]:
    """A user's text, for people who query the tables. It is null under encryption."""
    return Column(name, AnyText, info={"plain": True})


def _sealed() -> Column[str]:
    """JSON, or under encryption its ciphertext in base64."""
    return Column("sealed", Text, nullable=False)


def _usage() -> list[Column[Any]]:
    return [_has(name, Double if name == "cost" else BigInteger) for name in USAGE]


apps = _table("apps", _has("id"), _has("writes", BigInteger))
tenants = _table("tenants", _id("tenant_hash"), _plain("tenant"), _sealed())
sessions = _table(
    "sessions",
    _id("root"),
    _has("tenant_hash"),
    _plain("session"),
    _sealed(),
    indexes=("tenant_hash",),
)
turns = _table(
    "turns",
    _id("key"),
    _has("id"),
    _has("root"),
    _has("session_hash"),
    _has("tenant_hash"),
    _plain("tenant"),
    _plain("session"),
    _plain("sender"),
    Column("parent", AnyText),
    Column("agent", AnyText),
    _has("status"),
    Column("error_code", AnyText),
    _has("created_at", Time),
    Column("started_at", Time),
    Column("ended_at", Time),
    _has("last_rev", Integer),
    _plain("search"),
    _sealed(),
    indexes=("id", "root key", "tenant_hash key", "status key"),
)
tags = _table(
    "tags",
    _id("hash"),
    _id("turn"),
    _has("kind"),
    _has("name_hash"),
    _plain("name"),
    _plain("value"),
    _sealed(),
    indexes=("turn name_hash",),
)
steps = _table(
    "steps",
    _id("turn"),
    _id("rev", Integer),
    _has("kind"),
    Column("agent", AnyText),
    Column("tool", AnyText),
    _has("status"),
    Column("started_at", Time),
    Column("ended_at", Time),
)
usage = _table(
    "usage",
    _id("turn"),
    _id("id"),
    Column("root", Key),
    _has("tenant_hash"),
    _plain("tenant"),
    _has("kind"),
    _has("agent"),
    _has("model"),
    _has("at", Time),
    _has("day"),
    *_usage(),
    indexes=("at", "tenant_hash at", "root"),
)
usage_totals = _table(
    "usage_totals",
    _id("span"),
    _id("at", Time),
    _id("tenant_hash"),
    _id("agent"),
    _id("model"),
    _plain("tenant"),
    _has("day"),
    *_usage(),
)
decisions = _table(
    "decisions",
    _id("position"),
    _has("ask"),
    _has("root"),
    _has("tenant_hash"),
    _plain("tenant"),
    _plain("session"),
    _has("turn_id"),
    _has("at", Time),
    _has("verdict"),
    _plain("person"),
    Column("person_hash", Key),
    _has("agent"),
    Column("tool", Key),
    Column("waited", Double),
    _has("only_here", Boolean),
    Column("keep_until", Time),
    _sealed(),
    indexes=("ask", "root", "at", "person_hash position", "tool position", "keep_until"),
)
archives = _table(
    "archives", _id("root"), _id("part", Integer), _has("version"), _has("data", LargeBinary)
)
