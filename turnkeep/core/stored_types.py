"""Reads JSON that pydantic wrote back as its type.

What pydantic serialises is not always what it accepts: a field may be written under another alias
than it is read by, and computed fields are written too.
"""

from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import SchemaError, SchemaValidator, core_schema

from turnkeep.core.errors import InvalidInput

# Under these keys a core schema holds users' values, or what only serialisers read.
_NOT_SCHEMAS = {"default", "expected", "members", "metadata", "serialization", "config"}


def reader_of(type_: Any) -> SchemaValidator:
    """Call its `validate_json` with `by_alias=True`. Raises `InvalidInput` for what is no type."""
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(type_)
        adapter.rebuild()
        # Otherwise each model's own validator is used, whatever the schema says.
        return SchemaValidator(_as_stored(adapter.core_schema, {}, {}), _use_prebuilt=False)
    except (PydanticUserError, SchemaError, NameError, SyntaxError, TypeError) as error:
        raise InvalidInput(str(error).partition("\n")[0]) from None


def name_of(type_: Any) -> str:
    return type_.__name__ if isinstance(type_, type) else repr(type_)


def _as_stored(schema: Any, config: dict[str, Any], renamed: dict[str, list[Any]]) -> Any:
    """A copy of a core schema that also accepts what it serialises to.

    `renamed` collects, by a field's name, the paths that it is stored under.
    """
    if type(schema) in (list, tuple):
        return type(schema)(_as_stored(each, config, renamed) for each in schema)
    if not isinstance(schema, dict):
        return schema
    if not isinstance(kind := schema.get("type"), str):  # fields or choices, by their names
        return {key: _as_stored(each, config, renamed) for key, each in schema.items()}
    config = schema.get("config", config)
    # Definitions go first, so that a tagged union knows the fields of its choices.
    keys = sorted(schema.keys() - _NOT_SCHEMAS, key=lambda key: key != "definitions")
    copy = schema | {key: _as_stored(schema[key], config, renamed) for key in keys}
    if kind in ("model-fields", "typed-dict", "dataclass-args"):
        fields = copy["fields"]
        named = fields if isinstance(fields, dict) else {each["name"]: each for each in fields}
        for name, field in named.items():
            stored = [field.get("serialization_alias", name)]
            renamed.setdefault(name, []).append(stored)
            field["validation_alias"] = _paths(stored, field.get("validation_alias", name))
        if copy.get("computed_fields") and config.get("extra_fields_behavior") == "forbid":
            copy["extra_behavior"] = "ignore"
    elif kind == "tagged-union" and not callable(tag := copy["discriminator"]):
        paths = _paths(tag)
        copy["discriminator"] = _paths(paths, *renamed.get(paths[0][0], ()))
    elif kind == "json":
        parsed = copy.get("schema", core_schema.any_schema())
        return core_schema.union_schema([copy, parsed], ref=copy.pop("ref", None))
    elif kind == "float" and copy.get("strict", config.get("strict")):
        # JSON has no NaN or infinity, so they are stored as strings.
        words = core_schema.literal_schema(["NaN", "Infinity", "-Infinity"])
        stored_word = core_schema.chain_schema([words, copy | {"strict": False}])
        return core_schema.union_schema([copy, stored_word], ref=copy.pop("ref", None))
    return copy


def _paths(*aliases: Any) -> list[list[Any]]:
    """Aliases, each a key, a path or a list of paths, as one list of paths."""
    paths: list[list[Any]] = []
    for alias in aliases:
        given = [[alias]] if isinstance(alias, str) else alias
        paths += [p for p in (given if isinstance(given[0], list) else [given]) if p not in paths]
    return paths
