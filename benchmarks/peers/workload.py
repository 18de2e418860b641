"""What every engine does, and the checks that it did.

A turn: 5 model calls with 4 tool calls between them, on a session of 1 KB messages.
An approval: a model call, a tool call that a person approves at once, and a model call.
A fan-out: 10 agents at once, each with one model call, and their answers joined.
"""

import asyncio
from collections import Counter

TOOL_CALLS = 4
REQUEST = "Look it up."
ANSWER = "Found it."
ADDED = 2 * TOOL_CALLS + 2
"""Messages that a turn adds."""

PAY, CENTS, RECEIPT, PAID = "Pay the bill.", 500, "Paid 500 cents.", "It is paid."
SURVEY = "Ask around."
QUESTIONS = [f"Question {n}?" for n in range(10)]

ran = Counter()
"""What this process has done since the last check."""
resume_tokens = asyncio.Queue()
"""The approver's inbox, for an engine that has none."""


def result(n):
    return f"result {n} ".ljust(2048, "r")


def look(n):
    ran["look"] += 1
    return result(n)


def approve(cents):
    assert cents == CENTS
    assert not ran["pay"], "the tool ran before its approval"
    ran["approve"] += 1


def pay(cents):
    ran["pay"] += 1
    return f"Paid {cents} cents."


def _opinion(question):
    return f"On {question} ".ljust(200, "o")


def answer(question):
    ran[question] += 1
    return _opinion(question)


def join(answers):
    return " ".join(answers)


def history(size):
    """(role, text) pairs."""
    return [(("user", "assistant")[n % 2], f"message {n} ".ljust(1024, "m")) for n in range(size)]


def calls_made(texts_newest_first):
    """How many tool calls the turn has made, from its messages: two for each since the request."""
    return next(n for n, text in enumerate(texts_newest_first) if text == REQUEST) // 2


def check_turn(texts, size):
    """What an engine stored must be the history, then the whole turn."""
    turn = texts[size:]
    assert len(turn) == ADDED, f"stored {len(texts)} messages after starting with {size}"
    assert texts[:size] == [text for _, text in history(size)]
    assert (turn[0], turn[-1]) == (REQUEST, ANSWER)
    assert turn[2:-1:2] == [result(n) for n in range(TOOL_CALLS)]


def check_approval(texts, _size):
    assert (texts[0], *texts[2:]) == (PAY, RECEIPT, PAID), texts


def check_fan_out(texts, _size):
    assert (texts[0], texts[-1]) == (SURVEY, join(map(_opinion, QUESTIONS))), texts


# By an engine's method: the check of what it stored, and what must have run for each session.
CHECKS = {
    "turn": (check_turn, ["look"] * TOOL_CALLS),
    "approval": (check_approval, ["approve", "pay"]),
    "fan_out": (check_fan_out, QUESTIONS),
}
