"""A turn's agents and tools as this worker has them. A deploy may have changed or removed any."""

import asyncio
import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from turnkeep.activities import choices
from turnkeep.activities.advance.lease import Interrupted, TurnLease
from turnkeep.activities.advance.requesters import requesters_of
from turnkeep.activities.tools.preview import preview_of
from turnkeep.activities.tools.validation import guard_call, no_such_tool, validate_call
from turnkeep.activities.worker_context import NotDeployed
from turnkeep.agents.agent import Agent
from turnkeep.agents.app import AppDefinition, find_tool, todos_use_context
from turnkeep.agents.builtin import FrontEndTool
from turnkeep.agents.compaction import window_for
from turnkeep.agents.flows.flow import Flow
from turnkeep.agents.tools import Tool
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.errors import FlowChanged, Unavailable
from turnkeep.core.session.chain import last_reply
from turnkeep.core.turn.actions import AgentProfile
from turnkeep.core.turn.gates import InvalidCall, ValidCall
from turnkeep.core.turn.snapshot import Call

if TYPE_CHECKING:
    from turnkeep.agents.model import ModelCaller


class DeployedCode:
    """`profile` and `validate` raise `InvalidInput` or `ModelFailure` for a fault in the app."""

    agent: Agent
    """The last that `profile` found, with the tools that it is offered."""
    caller: "ModelCaller"
    """Its model."""

    def __init__(self, lease: TurnLease, activity_attempt: int) -> None:
        self._lease = lease
        self._app = lease.worker.app
        # During a deploy, another worker may still have what this one lacks.
        self._try_other_workers = activity_attempt < lease.worker.tuning.deploy_tries
        self.validated: dict[str, tuple[Tool, ValidatedArgs]] = {}
        """By call key."""

    async def declared(self, name: str) -> Agent:
        """The agent, or the one that takes over from it. Parks the turn if none can."""
        if name not in self._app.agents and self._try_other_workers:
            raise NotDeployed(f"This worker has no agent {name!r}. Looking for one that has.")
        agent = self._app.agents.get(name, self._app.first)
        if (why := self._why_no_stand_in(name, agent)) is not None:
            await self._lease.park(FlowChanged(why))
        return agent

    async def profile(self, name: str) -> AgentProfile:
        lease = self._lease
        agent = declared = await self.declared(name)
        if lease.journal.request.kind != "compaction":
            agent = await self.with_its_tools(declared)
        # A model may call a tool that it was not offered, and its secrets need masking too.
        # A front end reads its calls from the events, so nothing in those is masked.
        tools = {**declared.tools, **agent.tools}
        schemas = {n: t.spec.schema for n, t in tools.items() if not isinstance(t, FrontEndTool)}
        if isinstance(agent, Flow):
            self.agent = agent
            return AgentProfile(agent.name, is_flow=True, schemas=schemas)
        caller = await choices.caller_for(
            lease.scope(agent.name), agent.model, agent.name, agent.settings
        )
        self.agent, self.caller = agent, caller
        window = window_for(agent.compaction, caller) if agent.compaction else None
        return AgentProfile(
            name=agent.name,
            window=window,
            fixed_tokens=lease.worker.fixed_tokens.of(agent) if window else 0,
            has_output_type=agent.final is not None,
            has_todos=agent.todos is not None,
            todos_use_context=todos_use_context(self._app, agent),
            schemas=schemas,
            model=caller.name,
        )

    def _why_no_stand_in(self, name: str, found: Agent) -> str | None:
        """The first agent takes over from a removed one, but nothing takes over from a flow."""
        was_flow, is_flow = bool(self._lease.machine.snapshot.is_flow), isinstance(found, Flow)
        if was_flow == is_flow and (found.name == name or not is_flow):
            return None
        kind = "flow" if was_flow else "agent"
        return f"The app no longer has the {kind} {name}. The turn goes on once it is put back."

    async def validate(self, calls: Sequence[Call]) -> dict[str, ValidCall | InvalidCall]:
        snapshot = self._lease.machine.snapshot
        if snapshot.is_flow and (missing := missing_from_flow(self._app, snapshot.agent, calls)):
            await self._lease.park(FlowChanged(missing))
        if snapshot.is_flow:
            self._lease.machine.blocked(None)
        names = {call.agent for call in calls} & self._app.agents.keys()
        agents = {name: await self.with_its_tools(self._app.agents[name]) for name in names}
        return {call.key: await self._validate(call, agents.get(call.agent)) for call in calls}

    async def _validate(self, call: Call, agent: Agent | None) -> ValidCall | InvalidCall:
        machine, scope = self._lease.machine, self._lease.scope(call.agent, call)
        tool = agent.tools.get(call.tool) if agent else None
        if tool is None:
            is_disabled = find_tool(self._app, call.agent, call.tool)
            if call.kind and self._try_other_workers and not is_disabled:
                raise NotDeployed(
                    f"This worker has no tool {call.tool!r}. Looking for one that has."
                )
            return no_such_tool(agent, call)
        record = machine.tx.call_record(call.key)
        if record.validated:
            found = await validate_call(scope, tool, record.validated.input)
        else:
            reply = last_reply(machine.links)
            assert reply
            found = await validate_call(scope, tool, reply[1][call.position].args)
        if isinstance(found, ValidCall):
            found = await guard_call(scope, found, record.guard_verdict)
        if isinstance(found, ValidCall):
            self.validated[call.key] = tool, found.validated
            if barred := {policy.requesters for policy in found.policies if not policy.allow_self}:
                whom = await requesters_of(
                    self._lease, "session" if "session" in barred else "request"
                )
                return dataclasses.replace(found, requesters=whom)
        return found

    async def previewed(
        self, calls: Sequence[Call], validations: Mapping[str, ValidCall | InvalidCall]
    ) -> dict[str, ValidCall]:
        """Those that a person will be asked about, with their previews. Raises `Interrupted`."""
        lease = self._lease
        wanted = [
            (call, valid)
            for call in calls
            if isinstance(valid := validations[call.key], ValidCall)
            and self.validated[call.key][0].preview
            and lease.machine.wants_preview(call, valid)
        ]
        if not wanted:
            return {}
        if lease.machine.tx.change.dirty:
            # A preview may be slow, and a crash in it must not lose the model's reply.
            await lease.write()

        async def one(call: Call, valid: ValidCall) -> tuple[str, ValidCall]:
            preview = await preview_of(lease.scope(call.agent, call), *self.validated[call.key])
            return call.key, dataclasses.replace(valid, preview=preview)

        async def together() -> dict[str, ValidCall]:
            return dict(await asyncio.gather(*(one(*each) for each in wanted)))

        return await lease.run(together())

    async def with_its_tools(self, agent: Agent) -> Agent:
        lease = self._lease
        if choices.has_fixed_tools(lease.journal.request, agent):
            return agent
        try:
            agent = await lease.run(choices.with_its_tools(lease.scope(agent.name), agent))
        except Interrupted:
            raise Unavailable("The turn was stopped while it waited for a toolset.") from None
        except Unavailable as error:
            await lease.park(error)
        lease.machine.blocked(None)
        return agent


def missing_from_flow(app: AppDefinition, name: str, calls: Sequence[Call]) -> str | None:
    """A model can be told that a tool is gone. A flow's record would have that error for ever."""
    flow = app.agents.get(name)
    if not isinstance(flow, Flow):
        return f"The app no longer has the flow {name}. The turn goes on once it is put back."
    gone = [call.tool for call in calls if call.tool not in flow.tools and not flow.toolsets]
    return (
        f"The flow {name} no longer uses {gone[0]}, which its record has. "
        "The turn goes on once the code is put back."
        if gone
        else None
    )
