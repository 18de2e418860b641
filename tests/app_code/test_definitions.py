"""A mistake in an app is refused when the app is built, with the way out."""

from contextlib import nullcontext

import pytest
from pydantic import BaseModel, SecretStr
from pydantic_ai import NativeOutput, PromptedOutput, ToolOutput, WebSearchTool

from tests.app_code.apps import app_of, guard
from turnkeep import Agent, Compaction, Guard, InvalidInput, Todos, tool


class Required(BaseModel):
    seat: str


class Secretive(BaseModel):
    keys: list[SecretStr] = []


class Frozen(BaseModel, frozen=True):
    seat: str = ""


class Misspelt(Guard):
    def call(self, ctx, tool, args): ...

    def mesage(self, ctx, text): ...


async def undecorated():
    yield


def body() -> None: ...


MISTAKES = {
    r"instructions takes \(\).*of \(ctx\)": lambda: app_of(instructions=lambda: ""),
    r"model takes \(a, b\)": lambda: Agent("a", model=lambda a, b: "m"),
    r"Compaction: model takes": lambda: Compaction(model=lambda: "m"),
    r"Todos: model takes": lambda: Todos(lambda: "m"),
    r"enabled takes": lambda: tool(body, enabled=lambda: True),
    r"enabled is True": lambda: tool(body, enabled=True),
    r"approval takes \(\).*of \(args\)": lambda: tool(body, approval=lambda: True),
    r"approval takes \(a, b, c\).*of \(ctx, args\)": lambda: tool(
        body, approval=lambda a, b, c: True
    ),
    r"lookup takes \(args\)": lambda: tool(body, lookup=lambda args: None),
    r"Check.result takes.*\(ctx, tool, text\)": lambda: app_of(
        guards=[guard(result=lambda ctx, text: None)]
    ),
    r"Name it message": lambda: app_of(guards=[Misspelt()]),
    r"guards nothing": lambda: app_of(app_guards=[Guard()]),
    r"write Misspelt\(\)": lambda: app_of(guards=[Misspelt]),
    r"Subclass turnkeep.Guard": lambda: app_of(guards=[body]),
    r"write guards=\[": lambda: app_of(guards=Misspelt()),
    r"List it in guards=": lambda: app_of(tools=[Misspelt()]),
    r"List it in subagents=": lambda: app_of(tools=[Agent("b", model="m")]),
    r"write WebSearchTool\(\)": lambda: app_of(tools=[WebSearchTool]),
    r"is a ToolOutput.*NativeOutput": lambda: app_of(output=ToolOutput(Required)),
    r"is a PromptedOutput": lambda: app_of(output=PromptedOutput(Required)),
    r"is a list.*A \| B": lambda: app_of(output=[Required, str]),
    r"is a function.*`answer`": lambda: app_of(output=body),
    r"is a function": lambda: app_of(output=NativeOutput([Required, body])),
    r"Required.seat is required.*default": lambda: app_of(state=Required),
    r"Remove frozen": lambda: app_of(state=Frozen),
    r"has a secret": lambda: app_of(state=Secretive),
    r"BaseModel's subclass": lambda: app_of(state=dict),
    r"asynccontextmanager": lambda: app_of(deps=undecorated),
    r"not deps=f\(\)": lambda: app_of(deps=nullcontext()),
    r"deps=lambda": lambda: app_of(deps={"pool": 1}),
    r"App\(deps=\) takes \(ctx\)": lambda: app_of(deps=lambda ctx: 1),
}


@pytest.mark.parametrize("way_out", MISTAKES)
def test_a_mistake_is_refused_with_the_way_out(way_out):
    with pytest.raises(InvalidInput, match=way_out):
        MISTAKES[way_out]()


def test_an_approval_function_that_expects_only_the_context_is_warned_of(caplog):
    tool(body, approval=lambda ctx: True)
    assert "Write it with (ctx, args)" in caplog.text
