"""A wrong definition is refused with its cause."""

import threading
from functools import partial

import pytest

from turnkeep import Agent, App, Approval, Context, InvalidInput, Limits, tool


def pay(cents: int): ...
def late(cents: int, ctx: Context): ...
def opaque(lock: threading.Thread): ...
def undefined(order: "Missing"): ...  # noqa: F821
def stream():
    yield


def agent(name="a", **options):
    return Agent(name, model="test", **options)


WRONG = {
    "duplicate tools named 'pay'": lambda: agent(tools=[pay, tool(pay)]),
    "duplicate tools named 'handoff_to_b'": lambda: agent(handoffs=["b", "b"]),
    "duplicate agents named 'a'": lambda: App(agent(), agent()),
    "unknown agent 'b'": lambda: App(agent(handoffs=["b"])),
    "use read, idempotent or once": lambda: tool(pay, effect="write"),
    "approval is 'yes'": lambda: tool(pay, approval="yes"),
    r"Approval\(\)": lambda: tool(pay, approval=Approval),
    "positive seconds": lambda: tool(pay, timeout=0),
    "cannot name an agent": lambda: agent("two words"),
    "cannot name a tool": lambda: tool(lambda: 1),
    "is not a function": lambda: tool("read"),
    "must return its result": lambda: tool(partial(stream)),
    "already a tool": lambda: tool(tool(pay, approval=True), name="other"),
    "pay is already a tool": lambda: agent(tools=[partial(tool(pay, approval=True), 1)]),
    "takes a list": lambda: agent(tools=pay),
    "instructions is": lambda: agent(instructions=["Be brief."]),
    "Context the first parameter": lambda: tool(late).spec,
    "opaque cannot be described": lambda: tool(opaque).spec,
    "'Missing' is not defined": lambda: tool(undefined).spec,
    "output type has no JSON schema": lambda: agent(output=threading.Thread),
    "must be above zero": lambda: Limits(steps=0),
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_definition_names_its_cause(cause):
    with pytest.raises(InvalidInput, match=cause):
        WRONG[cause]()
