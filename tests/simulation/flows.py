"""Generated flows, and the world that plays them: it sends their events, and retries their turns.

A program is a tree of tuples, each a kind, a tag that no other has, and its details.
"""

import asyncio
import itertools
import random
from contextlib import suppress
from dataclasses import dataclass
from unittest.mock import patch

from tests.simulation.scenarios import Cast, Scenario
from tests.simulation.trace import Consent
from tests.simulation.world import SESSION, World
from turnkeep import Agent, App, OutcomeUnknown, ToolError, flow
from turnkeep.agents.flows.cache import FlowCache
from turnkeep.core.errors import ModelFailure
from turnkeep.core.turn.requests import parse_request
from turnkeep.service import notifying, retrying, sending
from turnkeep.testing import ScriptedModel, call

LEAVES = (
    "pay",
    "pay",
    "gated_pay",
    "put",
    "look",
    "agent",
    "flaky agent",
    "sleep",
    "event",
    "timeout",
    "ask",
)
BRANCHES = ("sequence", "gather", "gather", "flow", "failing flow")


@dataclass(frozen=True)
class FlowScenario(Scenario):
    program: tuple = ()


def generate_flow(seed):
    rng, tags = random.Random(f"flow {seed}"), itertools.count()

    def node(depth):
        if depth == 0 or (depth < 3 and rng.random() < 0.35):
            kind = rng.choice(BRANCHES)
            return kind, next(tags), [node(depth + 1) for _ in range(rng.randint(2, 3))]
        return rng.choice(LEAVES), next(tags), rng.choice(["ok", "ok", "slow", "fail"])

    meddling = {rng.randint(6, 40): rng.choice(["cancel", "pause"])} if rng.random() < 0.4 else {}
    return FlowScenario(seed, [], meddling=meddling, renew=rng.random() < 0.2, program=node(0))


def nodes(program):
    yield program
    for child in program[2] if program[0] in BRANCHES else ():
        yield from nodes(child)


def output_of(program):
    """What the flow must return, worked out with no engine."""
    kind, tag, details = program
    if kind in BRANCHES:
        return f"raised {tag}" if kind == "failing flow" else list(map(output_of, details))
    if kind in ("pay", "gated_pay", "put", "look"):
        return f"failed {tag}" if details == "fail" else f"did {tag}"
    return f"{kind} {tag}"


class FlowCast(Cast):
    def __init__(self, scenario, faults, trace):
        super().__init__(scenario, faults, trace)
        self.is_mended = False
        tools = self.app.first.tools
        self._nodes = {each[1]: each for each in nodes(scenario.program)}
        self._clerk = Agent("clerk", model=ScriptedModel.using(self._work), tools=[tools["pay"]])
        self._tools = {name: tools[name] for name in ("pay", "gated_pay", "put", "look")}

        @flow(uses=[self._clerk, *self._tools.values()])
        async def part(ctx, node: int) -> list:
            kind, tag, children = self._nodes[node]
            outputs = [await self._play(ctx, child) for child in children]
            if kind == "failing flow":
                raise ValueError(f"planned {tag}.")
            return outputs

        @flow(uses=[part, self._clerk, *self._tools.values()])
        async def main(ctx):
            return await self._play(ctx, scenario.program)

        self._part, self.app = part, App(main)

    async def _work(self, messages):
        """The clerk pays, and then answers. A flaky one fails in between, until a retry."""
        await self._faults.travel()
        self._trace.requests.append(messages)
        prompts = [p.content for m in messages for p in m.parts if p.part_kind == "user-prompt"]
        task = next(text for text in reversed(prompts) if "agent" in text)
        if messages[-1].parts[-1].content == task:
            return call("pay", tag=int(task.split()[-1]), end="ok", cents=100)
        return ModelFailure("Down.") if "flaky" in task and not self.is_mended else task

    async def _play(self, ctx, program):
        kind, tag, details = program
        match kind:
            case "sequence":
                return [await self._play(ctx, child) for child in details]
            case "gather":
                return await asyncio.gather(*(self._play(ctx, child) for child in details))
            case "flow" | "failing flow":
                try:
                    return await ctx.call(self._part, node=tag)
                except ToolError as error:
                    if f"planned {tag}." not in str(error):
                        raise
                    return f"raised {tag}"
            case "agent" | "flaky agent":
                thread = "shared" if kind == "agent" and details == "slow" else None
                return await ctx.run(self._clerk, f"{kind} {tag}", thread)
            case "sleep":
                await ctx.sleep(3)
            case "event":
                return await ctx.event(f"event {tag}")
            case "timeout":
                with suppress(TimeoutError):
                    return await ctx.event("never", timeout=2)
            case "ask":
                return f"ask {await ctx.ask(str(tag), int)}"
            case _:
                try:
                    return await ctx.call(self._tools[kind], tag=tag, end=details, cents=100)
                except ToolError:
                    return f"failed {tag}"
                except OutcomeUnknown:
                    assert self._scenario.meddling, "only a cancel leaves an outcome unknown"
                    return output_of(program)
        return f"{kind} {tag}"


async def _on_this_thread(_run, work, _seconds):
    return work()


async def _invoked_here(function, *args):
    return function(*args)


class FlowWorld(World):
    cast = FlowCast

    def run(self):
        self._caches = [FlowCache()]
        # A thread's timing would not follow the seed.
        with (
            patch("turnkeep.agents.flows.watchdog.watched", _on_this_thread),
            patch("turnkeep.activities.asks.check_answer.invoke", _invoked_here),
        ):
            self.trace.expected_output = output_of(self.scenario.program)
            return super().run()

    def _engine(self):
        worker = super()._engine()
        if worker.views is not self._history:
            self._caches.append(FlowCache())
        worker.flows = self._caches[0 if worker.views is self._history else -1]
        return worker

    def _start_senders(self):
        self._start("sender", self._send_until_completed)
        for kind, tag, _ in nodes(self.scenario.program):
            name = f"event {tag}"
            for _ in range(2 if kind == "event" else 0):
                self._start(
                    "notifier",
                    lambda name=name: notifying.notify(self.backend, SESSION, name, name, "key"),
                    self._random.choice([0, 1, 8]),
                )

    async def _send_until_completed(self):
        """It may die at any write, and then starts over."""
        for key in itertools.count():
            request = parse_request({"session": SESSION, "text": f"Go {key}", "key": str(key)})
            record = await sending.send(self.backend, request)
            while True:
                record = await self._ended(record)
                if record.state.status == "completed":
                    self.trace.output = record.state.output
                    return
                if not record.state.started_at:
                    if not record.state.retry_of:
                        break  # It was cancelled before it began, so it is sent again.
                    record = await self._ended(
                        await sending.send(
                            self.backend, request.replace(text=None, key=record.state.id)
                        )
                    )
                    continue
                self._cast.is_mended = True
                record = await retrying.retry(self.backend, record, None)

    async def _ended(self, record):
        while not record.state.ended:
            await asyncio.sleep(1)
            record = (await self.store.turns.lookup(SESSION, record.state.id)).record or record
        return record

    def _decisions(self, ask):
        """People here tell the truth, so that every run has the same output."""
        fields = {"approval": {"verdict": "approve"}, "breakpoint": {"verdict": "resume"}}.get(
            ask.kind
        )
        said = {"id": ask.id, "ask": ask.id, "by": "ana"}
        if ask.kind == "question":
            return [
                {**said, "verdict": "answer", "id": text, "text": text}
                for text in ("many", ask.detail)
            ]
        if ask.kind == "unknown_outcome":
            has_run = any(each.key == ask.call for each in self.trace.executions)
            outcome = "did_not_happen" if ask.args["end"] == "fail" else "happened"
            fields = {
                "verdict": "resolve",
                "outcome": outcome if has_run else "retry",
                "result": f"did {ask.args['tag']}" if has_run else None,
            }
        self.trace.story.append(
            Consent(ask.call, fields.get("outcome", fields["verdict"]), ask.args)
        )
        return [{**said, **fields}]

    async def _collect(self):
        await super()._collect()
        for cache in self._caches:
            await cache.close()
