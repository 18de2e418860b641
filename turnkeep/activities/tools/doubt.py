"""Whether an error says that a tool's effect may have happened.

Client libraries share no base classes, and are not imported here. They do share protocols, so an
error is read for its HTTP status, gRPC code, SQLSTATE, errno or signal.
"""

import errno
import http.client
import re
import signal
import urllib.error
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor, CancelledError
from enum import Enum
from typing import Any

from turnkeep.core.errors import OutcomeUnknown, ToolError, describe

_CUT_OFF = OutcomeUnknown, MemoryError, BrokenExecutor, CancelledError, http.client.HTTPException
_ERRNOS = {
    *(errno.ENETDOWN, errno.ENETUNREACH, errno.ENETRESET, errno.EHOSTDOWN, errno.EHOSTUNREACH),
    *(errno.ENOTCONN, errno.EPROTO, errno.ETIME, errno.EIO, errno.ESTALE, errno.ENOMEM),
}

_HTTP_STATUS_PATHS = (
    *("status_code", "status", "http_status"),
    *("response.status_code", "response.status", "resp.status"),
    "response.ResponseMetadata.HTTPStatusCode",
)
# A 302 or a 303 is how many servers answer a POST that worked, so they are not here.
_HTTP_REFUSALS = {301, 304, 307, 308, *range(400, 500)}
_GRPC_CODES = {"CANCELLED", "UNKNOWN", "DEADLINE_EXCEEDED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS"}
# These two say it only in words: urllib3's retries on a status, and gRPC's limit on a reply.
_WORDS = re.compile(r"too many 5\d\d error responses|CLIENT: Received message larger than max")

# A lost connection, "completion unknown", a server that is going down or broken, ODBC's timeouts.
_SQLSTATES = "08", "40003", "57P", "58", "XX", "HYT"
_MYSQL_LOST_CONNECTION = {1053, 1158, 1159, 1160, 1161, 1927, 2006, 2013, 2055, 4031}

# A shell reports a signal as 128 plus its number, and `timeout` exits with 124. SIGHUP is left
# out, since git's 129 means wrong usage.
_SIGNALS = "SIGINT", "SIGABRT", "SIGBUS", "SIGKILL", "SIGSEGV", "SIGPIPE", "SIGTERM"
_KILLED = {124, *(128 + signal.Signals[name] for name in _SIGNALS)}

# For a reply that never came or cannot be read, many clients' errors carry only their class.
_NO_REPLY = re.compile(
    r"Timeout|TimedOut|DeadlineExceeded|Connection|Disconnect|BrokenPipe|IncompleteRead|EOFError"
    r"|^(Network|Transport|Protocol|ChunkedEncoding|ClientPayload|URL|SSL|(Content)?Decoding)Error$"
    r"|^(InvalidResponse|ResponseParserError|TooManyRedirects)$"
)


def may_have_happened(error: BaseException) -> bool:
    return any(map(_leaves_doubt, _with_all_wrapped(error)))


def _with_all_wrapped(error: BaseException) -> Iterator[BaseException]:
    """The error and all that it wraps. A `ToolError` means a definite failure, so it is skipped."""
    pending: list[object] = [error]
    seen: set[int] = set()
    while pending:
        each = pending.pop()
        if isinstance(each, BaseException) and not isinstance(each, ToolError):
            if id(each) not in seen:
                yield each
                pending += [each.__cause__, each.__context__, *each.args]
                pending += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
            seen.add(id(each))


def _leaves_doubt(error: BaseException) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        # Its base class, URLError, otherwise means that no reply came.
        return _http_in_doubt(error)
    return (
        not isinstance(error, Exception)
        or (isinstance(error, _CUT_OFF) and not isinstance(error, http.client.InvalidURL))
        or (isinstance(error, OSError) and _read(error, "errno", int) in _ERRNOS)
        or _http_in_doubt(error)
        or _grpc_in_doubt(error)
        or _database_in_doubt(error)
        or _was_killed(error)
        or _read(error, "smtp_code", int) == -1  # The reply could not be read.
        or bool(_WORDS.search(describe(error)))
        or any(map(_NO_REPLY.search, _class_names(error)))
    )


def _http_in_doubt(error: BaseException) -> bool:
    statuses = [_read(error, path, int) for path in _HTTP_STATUS_PATHS]
    if _read(error, "response", object) is not None:
        # On other errors, `code` could be any number.
        statuses.append(_read(error, "code", int))
    status = next((each for each in statuses if each in range(200, 600)), None)
    return status is not None and status not in _HTTP_REFUSALS


def _grpc_in_doubt(error: BaseException) -> bool:
    codes = (_read(error, path, Enum) for path in ("code()", "code", "status", "grpc_status_code"))
    return any(code is not None and code.name in _GRPC_CODES for code in codes)


def _database_in_doubt(error: BaseException) -> bool:
    if not _is_db_api(error) or _is_db_api(error.__cause__):
        # An ORM's error copies the class of the driver's, which says more.
        return False
    if type(error).__module__ == "sqlite3":
        return (_read(error, "sqlite_errorname", str) or "").startswith("SQLITE_IOERR")
    first = error.args[0] if error.args else None
    number = first if isinstance(first, int) else _read(error, "errno", int)
    if number in _MYSQL_LOST_CONNECTION:
        return True
    states = _read(error, "sqlstate", str), _read(error, "pgcode", str), _read(first, "C", str)
    for state in *states, first:
        if isinstance(state, str) and re.fullmatch(r"[0-9A-Z]{5}", state):
            return state.startswith(_SQLSTATES)
    # With no code, the server did not send it. PEP 249 gives these classes to a lost connection.
    lost = type(error).__name__ in ("OperationalError", "InterfaceError", "DatabaseError")
    return lost and (number is None or number < 0)


def _is_db_api(error: BaseException | None) -> bool:
    kinds = {"DatabaseError", "OperationalError", "InterfaceError"}
    return error is not None and not kinds.isdisjoint(_class_names(error))


def _was_killed(error: BaseException) -> bool:
    status = _read(error, "returncode", int)
    return status is not None and (status < 0 or status in _KILLED)


def _class_names(error: BaseException) -> list[str]:
    return [kind.__name__ for kind in type(error).__mro__]


def _read(value: Any, path: str, kind: type) -> Any:
    """What a path of attributes, keys and calls leads to, if that is a `kind`. Otherwise None."""
    try:
        for step in path.split("."):
            name = step.removesuffix("()")
            is_key = isinstance(value, Mapping) and name in value and not hasattr(value, name)
            value = value[name] if is_key else getattr(value, name)
            value = value() if step != name else value
    except Exception:
        return None
    return value if isinstance(value, kind) else None
