"""The exit statuses."""

from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    WRONG_USE = 2
    WAITING = 3
    # As a shell reports death by SIGINT and by SIGPIPE.
    INTERRUPTED = 130
    PIPE_CLOSED = 141
