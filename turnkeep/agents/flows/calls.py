"""The built-in tools behind a flow's `ctx.run`, `ask`, `sleep` and `event`, and a flow as a tool."""

from collections.abc import Callable
from functools import cached_property

from turnkeep.agents.builtin import Builtin
from turnkeep.agents.signature import Signature
from turnkeep.core.asks.models import Policy, ValidatedArgs
from turnkeep.core.messages import ToolSpec
from turnkeep.core.schemas import check_against
from turnkeep.core.turn.plans import Plan, Question, Task, WaitFor
from turnkeep.core.turn.snapshot import CallKind
from turnkeep.core.wire import JsonObject, canonical

_TEXT = {"type": "string", "minLength": 1}
_SECONDS = {"type": "number", "minimum": 0, "maximum": 3e9}


class _Step(Builtin):
    """Its arguments come from `FlowContext`, but a person can edit them at a breakpoint."""

    def __init__(
        self,
        name: str,
        kind: CallKind,
        plan: Callable[[JsonObject], Plan],
        required: list[str],
        target: str | None = None,
        /,
        **properties: JsonObject,
    ) -> None:
        super().__init__(name, kind, "", None, target)
        self._plan = plan
        self._spec = ToolSpec(
            name, "", {"type": "object", "properties": properties, "required": required}
        )

    def check(self, args: JsonObject) -> ValidatedArgs:
        check_against(self._spec.schema, args)
        shown = {name: value for name, value in args.items() if name != "schema"}
        return ValidatedArgs(args=shown, source=None if shown == args else args)

    def plan(self, validated: ValidatedArgs) -> Plan:
        return self._plan(validated.input)


def _question(args: JsonObject) -> Question:
    policy = Policy(roles=args.get("roles", []), expires=args.get("expires"))
    return Question(args["question"], args.get("schema"), args.get("secret", False), policy)


ASK = _Step(
    "ask_user", "question", _question, ["question"], question=_TEXT, schema={"type": "object"},
    roles={"type": "array", "items": _TEXT}, secret={"type": "boolean"}, expires=_SECONDS,
)  # fmt: skip
SLEEP = _Step(
    "sleep_for", "wait", lambda args: WaitFor(args["seconds"]), ["seconds"], seconds=_SECONDS
)
EVENT = _Step(
    "wait_for_event", "wait", lambda args: WaitFor(args.get("timeout"), args["name"]), ["name"],
    name=_TEXT, timeout=_SECONDS,
)  # fmt: skip


def run_name(agent: str) -> str:
    return f"delegate_to_{agent}"


def run_agent(agent: str) -> Builtin:
    def task(args: JsonObject) -> Task:
        return Task(args.get("task"), thread=args.get("thread"))

    return _Step(run_name(agent), "delegate", task, [], agent, task=_TEXT, thread=_TEXT)


class FlowTool(Builtin):
    """Runs a flow as a sub-agent, with typed arguments."""

    def __init__(
        self, name: str, description: str | None, signature: Callable[[], Signature]
    ) -> None:
        super().__init__(name, "delegate", "", None, name)
        self._description = description
        self._signature = signature

    @cached_property
    def spec(self) -> ToolSpec:
        signature = self._signature()
        return ToolSpec(self.name, self._description or signature.description, signature.schema)

    def check(self, args: JsonObject) -> ValidatedArgs:
        return self._signature().check(args, exact=True)

    def plan(self, validated: ValidatedArgs) -> Plan:
        return Task(canonical(validated.input), is_args=True)
