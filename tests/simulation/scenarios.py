"""Generated turns, the app that plays them, and the person who answers its asks.

To cover more, add a row to `TOOLS`, `OTHER_CALLS`, `MEDDLING` or `CHOICES`.
"""

import asyncio
import itertools
import random
from dataclasses import dataclass, field

from tests.simulation.faults import process
from tests.simulation.guards import SECRET, Checks, Done
from tests.simulation.trace import Consent, Execution
from turnkeep import Agent, App, Approval, Context, Resolution, ToolError, tool
from turnkeep.core.errors import ModelBusy
from turnkeep.testing import ScriptedModel, call

TOOLS = {
    "look": ("read", False),
    "gated_look": ("read", True),
    "put": ("idempotent", False),
    "gated_put": ("idempotent", True),
    "pay": ("once", False),
    "gated_pay": ("once", True),
    "expiring_pay": ("once", Approval(expires=30)),
    "traceable_pay": ("once", False),
}
OTHER_CALLS = ("handoff", "delegate", "no_such_tool")
ENDS = ("ok", "ok", "ok", "slow", "fail", "doubt")
MEDDLING = ("terminate", "cancel", "pause")
CHOICES = {
    "approval": ("approve", "approve", "edit", "edit", "deny", "answer"),
    "unknown_outcome": ("happened", "did_not_happen", "retry"),
    "breakpoint": ("resume", "resume", "step"),
}


@dataclass(frozen=True)
class Send:
    rounds: list[list[tuple[str, str]]]
    """For each reply but the last, its calls: a tool, and how its body ends."""
    after: float = 0.0
    if_busy: str = "queue"
    break_on: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scenario:
    seed: int
    sends: list[Send]
    task: list[list[tuple[str, str]]] = field(default_factory=list)
    """The rounds of every sub-agent."""
    meddling: dict[int, str] = field(default_factory=dict)
    """What an operator does to a running workflow after the nth write."""
    renew: bool = False
    busy_model: float = 0.0
    guarded: bool = False
    """The app has state and guards."""


def generate(seed):
    rng = random.Random(f"scenario {seed}")

    def rounds(names, most):
        return [
            [(rng.choice(names), rng.choice(ENDS)) for _ in range(rng.randint(1, 3))]
            for _ in range(rng.randint(1, most))
        ]

    sends = [
        Send(
            rounds([*TOOLS, *OTHER_CALLS], 2),
            after=index and rng.choice([0.01, 0.1, 1, 6]),
            if_busy=rng.choice(["queue", "queue", "steer", "steer", "interrupt"]),
            break_on=[rng.choice(["front", *TOOLS])] if rng.random() < 0.25 else [],
        )
        for index in range(rng.choice([1, 1, 2, 2, 3]))
    ]
    meddling = {rng.randint(4, 35): rng.choice(MEDDLING) for _ in range(rng.choice([0, 0, 1, 2]))}
    return Scenario(
        seed, sends, rounds([*TOOLS], 1), meddling, rng.random() < 0.2, 0.05, seed % 2 == 1
    )


class Cast:
    """The model and the tools. A model that is asked again words its reply and calls anew."""

    def __init__(self, scenario, faults, trace):
        self._scenario, self._faults, self._trace = scenario, faults, trace
        self._random = random.Random(f"cast {scenario.seed}")
        self._serial = itertools.count()
        tools = [self._tool(name, *kind) for name, kind in TOOLS.items()]

        def agent(name, **links):
            async def respond(messages):
                return await self._respond(name, messages)

            model = ScriptedModel.using(respond, name=name, delay=0.02)
            return Agent(name, model=model, tools=tools, **links)

        clerk = agent("clerk")
        back = agent("back", handoffs=["front"], subagents=[clerk])
        options = {"state": Done, "guards": [Checks(faults)]} if scenario.guarded else {}
        self.app = App(agent("front", handoffs=[back], subagents=[clerk]), **options)

    async def _respond(self, agent, messages):
        await self._faults.travel()
        self._trace.requests.append(messages)
        if self._random.random() < self._scenario.busy_model:
            raise ModelBusy("Overloaded.", retry_after=0.5)
        text, made = None, 0
        for message in messages:
            made += message.kind == "response"
            for part in message.parts:
                if part.part_kind == "user-prompt" and "not accepted" not in part.content:
                    text, made = part.content, 0
        scenario = self._scenario
        rounds = scenario.task if agent == "clerk" else scenario.sends[int(text.split()[-1])].rounds
        calls = [self._call(agent, *each) for batch in rounds[made : made + 1] for each in batch]
        if scenario.guarded and made == len(rounds) and self._random.random() < 0.5:
            return f"An answer with {SECRET} in it."
        silent = calls and self._random.random() < 0.6
        return calls if silent else [f"Reply number {next(self._serial)}.", *calls]

    def _call(self, agent, name, end):
        if name == "handoff":
            return call(f"handoff_to_{'back' if agent == 'front' else 'front'}")
        if name == "delegate":
            return call("delegate_to_clerk", task="Help.")
        return call(name, tag=next(self._serial), end=end, cents=100)

    def _tool(self, name, effect, approval):
        async def body(ctx: Context, tag: int, end: str, cents: int) -> str:
            async def act():
                args = {"tag": tag, "end": end, "cents": cents}
                key, attempt = ctx.idempotency_key, process.get().attempt
                self._trace.story.append(
                    Execution(name, effect, bool(approval), key, args, attempt)
                )

            await self._faults.around("tool", act)
            if ctx.state and effect != "read":
                ctx.state.tags.append(tag)
            await asyncio.sleep(1.5 if end == "slow" else 0.01)
            if end == "fail":
                raise ToolError(f"failed {tag}")
            if end == "doubt" and self._random.random() < 0.7:
                raise ConnectionResetError
            return f"{SECRET} did {tag}" if self._scenario.guarded else f"did {tag}"

        lookup = self._look_up if name.startswith("traceable") else None
        return tool(body, name=name, effect=effect, approval=approval, lookup=lookup)

    async def _look_up(self, ctx, _args):
        await self._faults.travel()
        found = any(each.key == ctx.idempotency_key for each in self._trace.executions)
        outcome = "happened" if found else "retry"
        self._trace.story.append(Consent(ctx.idempotency_key, outcome))
        return Resolution(outcome)


def decisions(rng, ask, trace):
    """What people say to `ask`, in order. Only the first may count."""
    if ask.expires_at and rng.random() < 0.3:
        return []
    choice, rival = rng.choices(CHOICES[ask.kind], k=2)
    first = _decision(choice, ask, "ana", 7)
    verdict = first.get("outcome", first["verdict"])
    trace.story.append(Consent(ask.call, verdict, first.get("args", ask.args)))
    return [first, *rng.choice([[], [], [first], [_decision(rival, ask, "bo", 9)]])]


def _decision(choice, ask, by, cents):
    fields = {
        "edit": {"verdict": "approve", "args": {**ask.args, "cents": cents}},
        "answer": {"verdict": "answer", "text": "No need."},
        "step": {"verdict": "resume", "step": True},
    }.get(choice, {"verdict": choice})
    if ask.kind == "unknown_outcome":
        fields = {"verdict": "resolve", "outcome": choice}
    return {"id": f"{by}-{ask.id}", "ask": ask.id, "by": by, **fields}
