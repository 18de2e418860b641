"""Options that several commands take, and the types of their values."""

import getpass
import json
import os
import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

PORT = 8420
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def add_app(parser: ArgumentParser) -> None:
    parser.add_argument("--app", metavar="NAME", help="the app (default: $TURNKEEP_APP)")


def add_json(parser: ArgumentParser, prints: str = "JSON") -> None:
    parser.add_argument("--json", action="store_true", help=f"print {prints}, and nothing else")


def add_by(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by", metavar="NAME", default=os_user(), help="who you are (default: your user name)"
    )


def add_roles(parser: ArgumentParser, about: str = "a role that you hold") -> None:
    parser.add_argument(
        "--role",
        dest="roles",
        metavar="ROLE",
        action="append",
        default=[],
        help=f"{about}; repeatable",
    )


def add_message(parser: ArgumentParser) -> None:
    """What goes with a message, whether it is sent now or on a schedule."""
    parser.add_argument("--agent", metavar="NAME", help="the agent that takes the message")
    parser.add_argument(
        "--args", metavar="JSON", type=json_object, help="a flow's arguments, in place of the text"
    )
    add_labels(parser, "tags the turn and its asks")
    parser.add_argument(
        "--context", metavar="JSON", type=json_object, help="for tools and instructions"
    )
    add_by(parser)
    add_roles(parser, "a role that tools and guards see in ctx.roles")


def message(args: Namespace) -> dict[str, Any]:
    """The values of `add_message`, as keyword arguments."""
    names = "agent", "args", "labels", "context", "by", "roles"
    return {name: getattr(args, name) for name in names}


def add_edit(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--args", metavar="JSON", type=_object_text, help="run with these arguments instead"
    )
    parser.add_argument("--digest", help="refuse if the arguments no longer have this digest")


def _object_text(text: str) -> str:
    """Only the tool's schema can say which numbers must keep every digit."""
    json_object(text)
    return text


def add_port(parser: ArgumentParser, default: str) -> None:
    parser.add_argument("--port", metavar="N", type=_port, help=f"the HTTP port ({default})")


def add_origins(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--origin",
        dest="origins",
        metavar="ORIGIN",
        action="append",
        help="a browser front end that may call the API; repeatable (default: $TURNKEEP_ORIGINS)",
    )


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port; give a number up to 65535")
    return int(text)


def add_paging(parser: ArgumentParser, limit: str) -> None:
    parser.add_argument("--limit", metavar="N", type=count, help=limit)
    parser.add_argument("--after", metavar="ID", help="go on after this id")


def add_period(parser: ArgumentParser, what: str) -> None:
    forms = "2030-01-31, 2030-01-31T09:00Z, or 7d for that long ago"
    parser.add_argument(
        "--since", metavar="TIME", type=_past, help=f"only {what} from then on: {forms}"
    )
    parser.add_argument("--until", metavar="TIME", type=_past, help=f"only {what} before then")


def _past(text: str) -> date:
    from turnkeep.core.reports.queries import parse_moment  # slow, and not needed for the help

    if re.fullmatch(r"[0-9]{1,5}[smhd]", text):
        return datetime.now(UTC) - duration(text)
    try:
        return parse_moment(text)
    except ValueError as error:
        raise ArgumentTypeError(f"{error} Or write 7d, for that long ago.") from None


def add_labels(parser: ArgumentParser, does: str) -> None:
    parser.add_argument(
        "--label", dest="labels", metavar="K=V", action=_Label, help=f"{does}; repeatable"
    )


class _Label(Action):
    def __call__(
        self, parser: ArgumentParser, args: Namespace, text: Any, option: str | None = None
    ) -> None:
        key, equals, value = text.partition("=")
        labels = args.labels or {}
        if not key or not equals:
            parser.error(f"{text!r} is not a label; write one like team=eu")
        if labels.get(key, value) != value:
            parser.error(f"the label {key!r} has two values; give it one")
        args.labels = {**labels, key: value}


def os_user() -> str:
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


def duration(text: str) -> timedelta:
    if not re.fullmatch(r"[1-9][0-9]{0,5}[smhd]", text):
        raise ArgumentTypeError(f"{text!r} is not a length of time; write one like 30d, 12h or 15m")
    return timedelta(seconds=int(text[:-1]) * _UNITS[text[-1]])


def delay(text: str) -> timedelta:
    """A duration, or plain seconds."""
    return duration(text) if text[-1:].isalpha() else timedelta(seconds=seconds(text))


def moment(text: str) -> datetime:
    try:
        if (value := datetime.fromisoformat(text)).tzinfo:
            return value
    except ValueError:
        pass
    raise ArgumentTypeError(
        f"{text!r} is not a time with an offset; write one like 2030-01-31T09:00+01:00, or Z for UTC"
    )


def suggest(action: Action, values: Sequence[str]) -> None:
    """Let Tab complete `values`. Unlike `choices`, it leaves a wrong one to the command."""
    action.completer = lambda **_: values  # type: ignore[attr-defined]


def json_object(text: str) -> dict[str, Any]:
    hint = 'give an object like {"cents": 500}'
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise ArgumentTypeError(f"that is not JSON ({error}); {hint}") from None
    if not isinstance(value, dict):
        raise ArgumentTypeError(f"that is JSON but not an object; {hint}")
    return value
