"""Options that several commands take, and the types of their values."""

import getpass
import json
import os
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any


def add_app(parser: ArgumentParser) -> None:
    parser.add_argument("--app", metavar="NAME", help="the app (default: $TURNKEEP_APP)")


def add_json(parser: ArgumentParser, prints: str = "JSON") -> None:
    parser.add_argument("--json", action="store_true", help=f"print {prints}, and nothing else")


def add_by(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by", metavar="NAME", default=_os_user(), help="who you are (default: your user name)"
    )


def add_paging(parser: ArgumentParser, limit: str) -> None:
    parser.add_argument("--limit", metavar="N", type=count, help=limit)
    parser.add_argument("--after", metavar="ID", help="go on after this id")


def _os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid-{os.getuid()}"


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def seconds(text: str) -> float:
    try:
        if 0 < float(text) < 3e9:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number of seconds above zero")


def json_object(text: str) -> dict[str, Any]:
    way_out = 'give an object like {"cents": 500}'
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise ArgumentTypeError(f"that is not JSON ({error}); {way_out}") from None
    if not isinstance(value, dict):
        raise ArgumentTypeError(f"that is JSON but not an object; {way_out}")
    return value
