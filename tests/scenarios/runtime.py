"""Stands in for Redis, the workflow and `advance`, so that only the core's own rules are tested.

It stops at each action that a model, a tool or a person must answer.
"""

import json
from datetime import UTC, datetime

from turnkeep.core.asks.models import Policy, ValidatedArgs
from turnkeep.core.asks.pending import PendingAsks
from turnkeep.core.limits import Limits, Spent
from turnkeep.core.session.chain import Head, last_reply
from turnkeep.core.session.senders import Senders
from turnkeep.core.session.view import View
from turnkeep.core.turn import actions
from turnkeep.core.turn.actions import AgentProfile
from turnkeep.core.turn.gates import InvalidCall, ValidCall
from turnkeep.core.turn.machine import TurnMachine
from turnkeep.core.turn.plans import Question, Task
from turnkeep.core.turn.protocol import PendingInputs
from turnkeep.core.turn.snapshot import Snapshot
from turnkeep.core.turn.state import TurnRecord
from turnkeep.core.turn.transaction import Journal
from turnkeep.core.wire import canonical

LARGE = 1000
BUILT_IN = {
    "handoff_to_": "handoff",
    "delegate_to_": "delegate",
    "ask_user": "question",
    "final_result": "output",
}
SHOWN = {
    "tool.started": "{tool}",
    "tool.completed": "{tool} {status}: {result}",
    "agent.changed": "{agent}",
    "turn.steered": "{text}",
    "compaction.completed": "{status}",
}


class Runtime:
    def __init__(self):
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.tools, self.agents, self.limits = {}, {}, Limits()
        self.head, self.links = Head(), []
        self.turns, self.queued, self.labels = [], {}, {}
        self.output = []

    def new_journal(self, request):
        turn = f"t{len(self.turns) + 1}"
        record = TurnRecord.queued(turn, request, "run", "queue", self.now)
        self.turns.append(Journal(request, record, spent=[Spent()]))
        return self.turns[-1]

    def start(self, request):
        self.journal, self.pending = self.new_journal(request), PendingAsks()
        self.inputs = PendingInputs()
        self.machine = TurnMachine(self.journal, self.now)
        agent = request.agent or self.head.agent or next(iter(self.agents), "agent")
        self.machine.admitted(self.head, View(self.links), agent, self.limits)
        self.run()

    def advance(self):
        """A new activity, on a worker that knows only what was stored."""
        self.journal.snapshot = Snapshot.model_validate_json(self.journal.snapshot.encode())
        self.pending = PendingAsks.model_validate_json(self.pending.model_dump_json())
        self.machine = TurnMachine(self.journal, self.now)
        self.machine.view_loaded(View(self.links))
        self.machine.inputs_received(self.inputs.replace(closed_asks=self.pending.closed()))
        self.inputs = self.inputs.replace(once_outcome=None)

    def run(self):
        while True:
            machine = self.machine
            machine.tick(self.now)
            self.action = action = machine.next_action()
            if isinstance(action, actions.RunTools):
                machine.tools_starting(action.calls)
            self._write()
            match action:
                case actions.LoadAgent(name):
                    machine.agent_loaded(AgentProfile(name, **self.agents.get(name, {})))
                case actions.ValidateCalls(calls):
                    machine.calls_validated({call.key: self._validate(call) for call in calls})
                case actions.LookUpOutcome(call):
                    machine.outcome_looked_up(call, self.tools[call.tool].get("lookup"))
                case actions.Steer(turn):
                    machine.steered(turn, self.queued.get(turn))
                case actions.OpenWaits():
                    self._open_asks()
                    self.advance()
                case _:
                    self._open_asks()
                    self.output.append(f"-> {type(action).__name__} {self._about(action)}".strip())
                    return

    def _write(self):
        change = self.machine.tx.flush()
        self.machine.written(change)
        self.links += change.links
        self.head = self.journal.snapshot.tip
        self.journal.spent[-1] += change.spent
        for event in change.events:
            if event.type in SHOWN:
                line = f"{event.type} {SHOWN[event.type].format(**event.data)}"
                self.output.append(line.replace("\n", " "))
        self.output += [
            f"subagent goes on in {r.session}" if r.retry else f"subagent {r.agent}: {r.text}"
            for r in change.subagents.values()
        ]
        self.output += [f"{self.labels[id_]} withdrawn" for id_ in change.withdrawn_asks]

    def _open_asks(self):
        self.pending.sync(self.journal.snapshot.asks, self.now)
        self.publish()

    def publish(self):
        asks = self.pending.to_publish()
        self.pending.published(asks)
        for ask in asks:
            is_new = ask.id not in self.labels
            line = [self.labels.setdefault(ask.id, f"a{len(self.labels) + 1}"), ask.status]
            if is_new:
                line += [ask.kind, "of", ask.tool or ask.agent]
            if ask.status == "open":
                line += [canonical(ask.args)] * bool(ask.args)
                line += [canonical(ask.detail)] * bool(is_new and ask.detail)
                line += [f"votes={','.join(vote.by for vote in ask.votes)}"] * bool(ask.votes)
                line += ["escalated"] * ask.escalated
            self.output.append(" ".join(line))

    def _args(self, call):
        if known := self.machine.tx.call_record(call.key).validated:
            return known.input
        return json.loads(last_reply(self.machine.links)[1][call.position].args)

    def _validate(self, call):
        return self.validate(call.tool, self._args(call))

    def validate(self, name, args):
        """A tool's `cents` must be a number. Over `LARGE`, its `large_approval` applies."""
        for prefix, kind in BUILT_IN.items():
            if name.startswith(prefix):
                plan = {
                    "delegate": Task(args.get("task")),
                    "question": Question(args.get("question")),
                }.get(kind)
                return ValidCall(
                    kind, ValidatedArgs(args=args), {}, target=name[len(prefix) :], plan=plan
                )
        if name not in self.tools or not isinstance(args.get("cents", 0), int):
            return InvalidCall("invalid call.")
        tool = self.tools[name]
        approval = tool.get("approval")
        if args.get("cents", 0) > LARGE:
            approval = tool.get("large_approval", approval)
        policy = None if approval is None else Policy(**approval)
        senders = Senders(policy.requesters if policy else "request")
        senders.read(self.machine.links)
        requesters = sorted({*senders.names, *self.journal.request.senders})
        return ValidCall(
            tool["effect"],
            ValidatedArgs(args=args),
            {},
            [policy] if policy else [],
            requesters=requesters,
        )

    def _about(self, action):
        state = self.journal.record.state
        match action:
            case actions.CallModel(agent):
                return agent
            case actions.Compact(_, cause):
                return cause
            case actions.RunOnceTool(call):
                return f"{call.tool} {canonical(self._args(call))}"
            case actions.RunTools(calls):
                return ", ".join(call.tool for call in calls)
            case actions.Ended():
                return (
                    f"{state.status} {state.limit or state.error_code or canonical(state.output)}"
                )
        return ""
