"""The tools that the engine carries out itself: handing off, delegating, asking and answering."""

import json
from typing import Any

from turnkeep.agents.context import Context
from turnkeep.agents.tools import Tool
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.errors import InvalidInput
from turnkeep.core.limits import MAX_CONTEXT_BYTES
from turnkeep.core.messages import ToolSpec
from turnkeep.core.turn.plans import Plan, Question, Task, WaitFor
from turnkeep.core.turn.requests import ClientTool
from turnkeep.core.turn.snapshot import CallKind
from turnkeep.core.turn.waits import CLIENT_TOOL
from turnkeep.core.wire import JsonObject


class Builtin(Tool):
    def __init__(
        self,
        name: str,
        kind: CallKind,
        description: str,
        text: str | None,
        target: str | None = None,
    ) -> None:
        """`text` names its one argument, if it has one."""
        super().__init__(name, effect="read", substantive=kind == "delegate")
        self.kind = kind
        self.target = target
        self._argument = text
        fields = [text] if text else []
        schema = {
            "type": "object",
            "properties": {field: {"type": "string"} for field in fields},
            "required": fields,
            "additionalProperties": False,
        }
        self._spec = ToolSpec(name, description.strip(), schema)

    @property
    def spec(self) -> ToolSpec:
        return self._spec

    def check(self, args: JsonObject) -> ValidatedArgs:
        if self._argument is None:
            return ValidatedArgs(args={})
        value = args.get(self._argument)
        if not isinstance(value, str) or not value.strip():
            raise InvalidInput(f"{self._argument}: give some text")
        return ValidatedArgs(args={self._argument: value})

    def plan(self, validated: ValidatedArgs) -> Plan | None:
        if self.kind == "delegate":
            return Task(validated.args["task"])
        return Question(validated.args["question"]) if self.kind == "question" else None

    async def run(self, ctx: Context, validated: ValidatedArgs) -> Any:
        raise TypeError(f"The turn machine carries out {self.name}.")


def handoff(agent: str, about: str) -> Builtin:
    description = f"Hand the conversation to the {agent} agent. {about}"
    return Builtin(f"handoff_to_{agent}", "handoff", description, None, agent)


def delegate(agent: str, about: str) -> Builtin:
    description = (
        f"Give the {agent} agent a task and get its answer. It sees only the task. {about}"
    )
    return Builtin(f"delegate_to_{agent}", "delegate", description, "task", agent)


ask_user = Builtin(
    "ask_user", "question", "Ask the user a question and wait for the answer.", "question"
)
"""List this in an agent's tools to let it ask a person. The turn waits for the answer."""


class FrontEndTool(Builtin):
    """A call of it waits for the result that the sender's front end gives."""

    _SECONDS = 86400.0

    def __init__(self, given: ClientTool) -> None:
        super().__init__(given.name, "wait", given.description, None)
        self._spec = ToolSpec(given.name, given.description, given.parameters)

    def check(self, args: JsonObject) -> ValidatedArgs:
        # The schema is the sender's, and a pattern or a `$ref` in it could hold a worker for ever.
        if missing := [name for name in self._spec.schema.get("required", ()) if name not in args]:
            raise InvalidInput(f"{missing[0]}: it is required")
        # The event that takes the call to the front end cuts longer ones.
        if len(json.dumps(args, indent=2)) > MAX_CONTEXT_BYTES:
            raise InvalidInput(f"they are over {MAX_CONTEXT_BYTES:,} bytes")
        return ValidatedArgs(args=args)

    def plan(self, validated: ValidatedArgs) -> Plan:
        return WaitFor(self._SECONDS, CLIENT_TOOL)
