"""A secret answer travels as a handle. Only a tool's secret parameter is given its value."""

import re
import secrets
from collections.abc import Mapping

from turnkeep.core.arguments import MASK, masked, with_secrets_replaced
from turnkeep.core.errors import InvalidInput
from turnkeep.core.wire import JsonObject, canonical

_HANDLE = re.compile(r"tk-secret-[a-p]{24}")
_LETTERS = str.maketrans("0123456789abcdef", "abcdefghijklmnop")


def new_handle() -> str:
    # With no digits, so that no guard takes it for a card's number.
    return "tk-secret-" + secrets.token_hex(12).translate(_LETTERS)


def is_handle(value: object) -> bool:
    return isinstance(value, str) and bool(_HANDLE.fullmatch(value))


def handles_in(args: JsonObject) -> list[str]:
    return _HANDLE.findall(canonical(args))


def check_handles(args: JsonObject, schema: JsonObject) -> None:
    """A tool that got the handle itself would send it on as if it were the secret."""
    if handles_in(args) and handles_in(masked(args, schema)):
        raise InvalidInput("a secret can go only to a parameter of type SecretStr")


def opened(args: JsonObject, schema: JsonObject, values: Mapping[str, str]) -> JsonObject:
    return with_secrets_replaced(
        args, schema, lambda v: values.get(v, v) if isinstance(v, str) else v
    )


def scrubbed(text: str, values: Mapping[str, str]) -> str:
    for value in values.values():
        text = text.replace(value, MASK)
    return text
