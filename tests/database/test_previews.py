"""The archive and the database's audit record keep previews."""

from tests.database.support import archive, archived
from tests.governance.test_previews import Till
from tests.support.waiting import finished


async def test_an_archived_session_keeps_its_previews(tk, serve):
    turn, ask = await Till().start(tk, serve)
    await tk.inbox.approve(ask.id, by="ana", args={"cents": 3})
    await finished(turn)
    await archive(tk, "s")
    (record,) = await tk.inbox.audit()
    assert (record.preview, record.edit_preview) == ("Pay 5 of 100.", "Pay 3 of 100.")
    assert await archived(tk) == {"s"}
    assert (await tk.inbox.get(ask.id)).preview == "Pay 3 of 100."
