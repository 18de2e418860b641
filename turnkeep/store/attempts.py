"""The intent marker and the result of each attempt of a `once` tool, in its turn's journal."""

import secrets

from turnkeep.core.asks.previews import Preview
from turnkeep.core.turn.snapshot import CallRecord
from turnkeep.store.database import Database
from turnkeep.store.index import Index
from turnkeep.store.journals import Claim, Journals
from turnkeep.store.script import Refused, Script, differs, equals


class ToolAttempts:
    def __init__(self, db: Database, index: Index, journals: Journals) -> None:
        self._db = db
        self._index = index
        self._journals = journals

    async def begin(self, claim: Claim, attempt: str, marker: CallRecord) -> bool:
        """Write the intent marker, and claim the journal. Only with True may the tool be called."""
        journal = self._db.keys.session(claim.session).turn(claim.turn).journal
        writer, script = secrets.token_hex(8), Script()
        with script.when(differs(writer, "HGET", journal, f"entered:{attempt}")):
            script.require("ended", equals(1, "HEXISTS", journal, "request"))
            script.require("version", equals(claim.digest, "HGET", journal, "version"))
            script.require("tried", equals(0, "HEXISTS", journal, f"try:{attempt}"))
            script.require("cancel", equals(0, "HEXISTS", journal, "cancel"))
            # Taking the journal fences out a writer that read it before the marker was there.
            script.do("HSET", journal, f"try:{attempt}", self._db.pack(marker), "writer", writer)
            script.do("HSET", journal, f"entered:{attempt}", writer)
        try:
            await self._db.run(script, retry_forever=True)
        except Refused:
            return False
        claim.writer = writer
        return True

    async def keep_preview(self, claim: Claim, name: str, preview: Preview | None) -> None:
        """Leave a preview for the turn machine, so that it need not pass through Temporal."""
        journal = self._db.keys.session(claim.session).turn(claim.turn).journal
        script = Script()
        with script.when(equals(1, "HEXISTS", journal, "request")):
            script.do("HSET", journal, f"note:{name}", self._db.pack(CallRecord(preview=preview)))
        await self._db.run(script, retry_forever=True)

    async def end(self, claim: Claim, attempt: str, record: CallRecord) -> None:
        """Keep a result, however late: it is true whoever holds the journal now."""
        journal = self._db.keys.session(claim.session).turn(claim.turn).journal
        script = Script()
        with script.when(equals(1, "HEXISTS", journal, "request")):
            script.do("HSET", journal, f"try:{attempt}", self._db.pack(record))
            script.publish(self._index.inbox)
        await self._journals.run_and_refresh(script, claim)
        assert claim.journal
        claim.journal.attempts[attempt] = record
