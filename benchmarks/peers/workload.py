"""One turn: 5 model calls with 4 tool calls between them, on a session of 1 KB messages."""

TOOL_CALLS = 4
REQUEST = "Look it up."
ANSWER = "Found it."
ADDED = 2 * TOOL_CALLS + 2
"""Messages that a turn adds."""


def result(n):
    return f"result {n} ".ljust(2048, "r")


def history(size):
    """(role, text) pairs."""
    return [(("user", "assistant")[n % 2], f"message {n} ".ljust(1024, "m")) for n in range(size)]


def calls_made(texts_newest_first):
    """How many tool calls the turn has made, from its messages: two for each since the request."""
    return next(n for n, text in enumerate(texts_newest_first) if text == REQUEST) // 2


def check(texts, size):
    """What an engine stored must be the history, then the whole turn."""
    turn = texts[size:]
    assert len(turn) == ADDED, f"stored {len(texts)} messages after starting with {size}"
    assert texts[:size] == [text for _, text in history(size)]
    assert (turn[0], turn[-1]) == (REQUEST, ANSWER)
    assert turn[2:-1:2] == [result(n) for n in range(TOOL_CALLS)]
