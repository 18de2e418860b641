"""The inputs that a scenario can give."""

from datetime import timedelta

from tests.scenarios.runtime import Runtime
from turnkeep.core import errors
from turnkeep.core.asks.models import Edit, parse_decision
from turnkeep.core.limits import Limits
from turnkeep.core.messages import ModelReply, ToolCall, ToolResult, Usage
from turnkeep.core.session.chain import Head, Summary, messages_of
from turnkeep.core.turn import actions
from turnkeep.core.turn.breakpoints import Breakpoints
from turnkeep.core.turn.gates import InvalidCall
from turnkeep.core.turn.protocol import AttemptOutcome, Cancel
from turnkeep.core.turn.requests import Request, Retry
from turnkeep.core.turn.snapshot import CallRecord
from turnkeep.core.turn.state import Compacted, TurnState
from turnkeep.core.wire import canonical


class Script:
    def __init__(self):
        self._run = Runtime()

    def take_output(self):
        output, self._run.output = self._run.output, []
        return output

    # The app. Saying it again later is a deploy.

    def tool(self, name, effect, **options):
        self._run.tools[name] = {"effect": effect, **options}

    def agent(self, name, **profile):
        self._run.agents[name] = profile

    def limits(self, **limits):
        self._run.limits = Limits(**limits)

    # The sender

    def send(self, text=None, by="sam", **fields):
        self._run.start(Request(session="s", text=text, by=by, **fields))

    def steer(self, text, by="sam"):
        run = self._run
        journal = run.new_journal(Request(session="s", text=text, by=by, if_busy="steer"))
        run.queued[journal.record.state.id] = journal
        run.journal.steers.append(journal.record.state.id)

    def retry(self, by=None):
        old = self._run.journal.record.state
        retry = Retry(turn=old.id, by=[by] if by else [])
        self._run.start(Request(session="s", by=old.by, agent=old.agent, retry=retry))

    def fork(self, entries):
        run = self._run
        run.links, run.head = run.links[:entries], Head()
        for link in run.links:
            run.head = run.head.after(link)

    def pause(self):
        self._signal(pauses=self._run.inputs.pauses + 1)

    def break_on(self, places):
        self._signal(break_on=Breakpoints(break_on=places).break_on)

    def cancel(self, by=None, writes_lost=False):
        self._run.advance()
        self._run.machine.cancelled(Cancel(by=by), writes_lost=writes_lost)
        self._run.run()

    def _signal(self, **changes):
        self._run.inputs = self._run.inputs.replace(**changes)
        self.restart()

    # The model

    def say(self, text, **fields):
        self._reply(ModelReply.of(text), **fields)

    def call(self, *words, **fields):
        """Tools' names, each followed by its arguments if it has any."""
        calls = [
            ToolCall(f"c{at}", word, canonical(args if isinstance(args, dict) else {}))
            for at, (word, args) in enumerate(zip(words, [*words[1:], None], strict=True))
            if isinstance(word, str)
        ]
        self._reply(ModelReply.of(calls=calls), **fields)

    def _reply(self, reply, finish="stop", tokens=0):
        run = self._expecting(actions.CallModel)
        usage = Usage(requests=1, input_tokens=tokens)
        run.machine.model_replied(reply.replace(finish=finish, usage=usage), "m", run.now)
        run.run()

    def model_fails(self, error):
        run = self._expecting(actions.CallModel)
        run.machine.model_failed(getattr(errors, error)("It failed."))
        run.run()

    def summary(self, text=None, through=0):
        """With no text, the compaction fails."""
        run = self._expecting(actions.Compact)
        summary = text and Summary(text=text, covers_through=through)
        result = Compacted(status="compacted" if text else "failed")
        run.machine.compaction_started(run.action.cause, 0)
        run.machine.compaction_ended(run.action.cause, result, summary)
        run.run()

    # Tools and sub-agents

    def returns(self, tool, text="ok"):
        run, result = self._expecting(actions.RunOnceTool | actions.RunTools), ToolResult(text=text)
        if isinstance(run.action, actions.RunTools):
            call = next(call for call in run.action.calls if call.tool == tool)
            run.machine.tool_returned(call, result, run.now)
            run.run()
        else:
            assert run.action.call.tool == tool
            run.journal.attempts[run.action.call.attempt_id] = CallRecord(result=result)
            self.attempt("recorded")

    def attempt(self, outcome, **fields):
        """The `once` call's activity ends."""
        call = self._expecting(actions.RunOnceTool).action.call
        self._signal(
            once_outcome=AttemptOutcome(attempt=call.attempt_id, outcome=outcome, **fields)
        )

    def returns_late(self, text):
        journal = self._run.journal
        journal.attempts[journal.snapshot.calls[0].attempt_id] = CallRecord(
            result=ToolResult(text=text)
        )

    def subagent_ends(self, status, **fields):
        run = self._run
        run.advance()
        state = TurnState(
            id="child",
            session="sub",
            created_at=run.now,
            status=status,
            **{"started_at": run.now, **fields},
        )
        run.machine.subagent_ended(run.machine.snapshot.subagent_calls[0], state)
        run.run()

    # People and time

    def decide(self, label, verdict, by="ana", saw=None, attempt=None, **fields):
        """`saw`: the arguments that the person was shown, if not the current ones.

        `attempt`: how the activity ended that was to apply it and run the call, storing nothing.
        """
        run = self._run
        ask_id = next(id_ for id_, each in run.labels.items() if each == label)
        ask = run.pending.asks.get(ask_id)
        if saw:
            fields["digest"] = run.validate(ask.tool, saw).validated.digest
        try:
            decision = parse_decision({"ask": ask_id, "verdict": verdict, "by": by, **fields})
            if not run.pending.is_new(decision := decision.replace(at=run.now), run.now):
                run.output.append("ignored")
                return
            edit = None if decision.args is None else run.validate(ask.tool, decision.args)
            if isinstance(edit, InvalidCall):
                raise errors.InvalidDecision(edit.text)
            run.pending.accept(decision, edit and Edit(args=edit.validated.args), run.now)
        except errors.TurnkeepError as error:
            run.output.append(f"refused {type(error).__name__}")
            return
        run.publish()
        if attempt:
            id_ = run.journal.snapshot.calls[0].attempt_id
            run.inputs = run.inputs.replace(
                once_outcome=AttemptOutcome(attempt=id_, outcome=attempt)
            )
        self.restart()

    def wait(self, seconds):
        run = self._run
        run.now += timedelta(seconds=seconds)
        run.pending.tick(run.now)
        run.publish()
        self.restart()

    def worker_dies(self, waiting=False):
        """`waiting`: before the turn had come to the end of its wait."""
        run = self._run
        if not waiting:
            run.machine.crash_wait_ended()
        run.advance()
        run.machine.worker_lost()
        run.output.append(f"crashes: {getattr(run.journal.record.crashes, 'count', 0)}")
        run.run()

    def model_busy(self):
        self._run.machine.model_retrying("503", 1, 1.0)
        self._run.run()

    def restart(self):
        self._run.advance()
        self._run.run()

    # Questions

    def history(self):
        for message in messages_of(self._run.links):
            calls = [call.tool for call in getattr(message, "calls", [])]
            self._run.output.append(f"{message.kind}: {message.text or ', '.join(calls)}")

    def error(self):
        self._run.output.append(self._run.journal.record.state.error)

    def skip_counts(self):
        self._run.output.append(canonical(self._run.journal.snapshot.skip_counts))

    def offer_snapshot(self, turn):
        run = self._run
        offered = next(each.snapshot for each in run.turns if each.record.state.id == turn)
        fresh = offered.follows(run.journal.record.state.id, run.journal.snapshot)
        run.output.append("accepted" if fresh else "stale")

    def _expecting(self, kind):
        assert isinstance(self._run.action, kind), f"the turn needs {self._run.action}"
        return self._run
