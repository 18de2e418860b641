"""Reads open turns' journals for people, and notes there the cancels and pauses that they ask for."""

from collections.abc import Sequence

from turnkeep.core.ids import session_hash
from turnkeep.core.turn.open_turn import OpenTurn, StopRequest
from turnkeep.core.turn.snapshot import Snapshot
from turnkeep.core.turn.state import Stopping, TurnRecord, TurnState
from turnkeep.store.database import Database
from turnkeep.store.script import Script, equals
from turnkeep.store.turns import Turns

_FIELDS = "snapshot", "stop:cancel", "stop:pause", "cancel"


class OpenTurns:
    def __init__(self, db: Database, turns: Turns) -> None:
        self._db = db
        self._turns = turns

    async def read(self, states: Sequence[TurnState]) -> list[OpenTurn]:
        """Those that are open, with their open sub-agents. Round trips grow only with the depth."""
        turns = await self._journals([state for state in states if not state.ended])
        once = [(turn, call) for turn in turns if (call := turn.next_once)]
        markers = await self._db.read_many(
            [("HEXISTS", self._journal(turn.state), f"try:{c.attempt_id}") for turn, c in once]
        )
        for (turn, _), begun in zip(once, markers, strict=True):
            turn.once_begun = bool(begun)
        wanted = [
            (call.child_id, session_hash(call.child.session))
            for turn in turns
            for call in (turn.snapshot.subagent_calls if turn.snapshot else ())
            if call.child
        ]
        parents = {turn.state.id: turn for turn in turns}
        for child in await self.named(wanted) if wanted else ():
            parents[child.state.parent or ""].subagents.append(child)
        return turns

    async def named(self, wanted: Sequence[tuple[str, str]]) -> list[OpenTurn]:
        """By turn id and session hash."""
        records = list(filter(None, await self._turns.records(wanted)))
        return await self.read(await self._turns.states(records))

    async def _journals(self, states: Sequence[TurnState]) -> list[OpenTurn]:
        db, turns = self._db, []
        read = await db.read_many(
            [
                command
                for state in states
                for command in (
                    ("HGET", db.keys.session(state.session).turns, state.id),
                    ("LINDEX", db.keys.session(state.session).queue, 0),
                    ("HMGET", self._journal(state), *_FIELDS),
                )
            ]
        )
        for state, record, holder, fields in zip(states, *[iter(read)] * 3, strict=True):
            snapshot, cancel, pause, heard_cancel = fields
            if not record:
                continue
            with db.unreadable.passing_over(session_hash(state.session)):
                turns.append(
                    OpenTurn(
                        state,
                        db.unpack(TurnRecord, record).task_queue,
                        holder=holder and holder.decode(),
                        snapshot=snapshot and db.unpack(Snapshot, snapshot),
                        cancel=cancel and db.unpack(StopRequest, cancel),
                        pause=pause and db.unpack(StopRequest, pause),
                        heard_cancel=bool(heard_cancel),
                    )
                )
        return turns

    async def note_stop(self, turn: OpenTurn, stopping: Stopping) -> None:
        """For its sub-agents too. As in the workflow, the first cancel is the one that counts."""
        script, command = Script(), "HSETNX" if stopping.action == "cancel" else "HSET"
        for each in turn.family:
            if request := each.request_for(stopping):
                journal = self._journal(each.state)
                with script.when(equals(1, "HEXISTS", journal, "request")):
                    script.do(command, journal, f"stop:{stopping.action}", self._db.pack(request))
        await self._db.run(script)

    def _journal(self, state: TurnState) -> str:
        return self._db.keys.session(state.session).turn(state.id).journal
