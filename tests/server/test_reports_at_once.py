"""With no database, each report makes one in memory."""

import asyncio


async def test_reports_that_are_asked_for_at_once_all_answer(caller):
    http = await caller("vi", "viewer")
    answers = await asyncio.gather(*map(http.get, ["/overview", "/usage"] * 3))
    assert [answer.text for answer in answers if answer.status_code != 200] == []
