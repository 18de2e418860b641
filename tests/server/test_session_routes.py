"""The app's agents, a session's attachments and origin, and edited calls, over HTTP."""

import pytest

from tests.cli.driving import Command
from tests.support.bank import Bank
from tests.support.waiting import finished, next_ask
from turnkeep import Agent, App, Attachment, FlowContext, flow
from turnkeep.client import backend_of
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.messages import ToolResult
from turnkeep.core.session.edited import ShownEdit, edit_of
from turnkeep.core.turn import results
from turnkeep.store import WorkerInfo
from turnkeep.testing import ScriptedModel

HELLO = [{"role": "user", "content": "Hi"}]


async def test_agents_are_listed_from_what_workers_recorded(tk, store, serve, caller, ana):
    @flow
    async def report(ctx: FlowContext, topic: str) -> str:
        """Write a report."""
        return topic

    assert (await ana.get("/agents")).json() == {"agents": [], "default": None}
    await (await serve(App(Bank().billing, report))).aclose()

    listed = (await ana.get("/agents")).json()
    billing, flow_ = listed["agents"]
    assert listed["default"] == billing["name"] == "billing_agent"
    assert (billing["tools"], billing["is_flow"]) == (["transfer_funds", "balance"], False)
    assert (flow_["description"], flow_["parameters"]["required"]) == ("Write a report.", ["topic"])
    limited = await caller("lim", "sender", agents=["report"])
    assert (await limited.get("/agents")).json()["agents"] == [flow_]

    # A worker of 0.1.0 records only names.
    queue = backend_of(tk).task_queue
    await store.workers.report(WorkerInfo(id="old", task_queue=queue, agents=["desk"]))
    listed = (await ana.get("/agents")).json()
    assert [listed["default"], *(each["name"] for each in listed["agents"])] == ["desk", "desk"]


async def test_no_attachment_is_served_as_active_content(tk, serve, caller, ana):
    await serve(Agent("eye", model=ScriptedModel("Seen")))
    script = b"<script>alert(1)</script>"
    kinds = ["text/html", "image/svg+xml", "text/javascript", "application/pdf", "image/png"]
    files = [Attachment.from_bytes(script, kind, 'a"\r\nb/é') for kind in kinds]
    await finished(await tk.session("s").send("Look", attachments=files))
    entry = (await ana.get("/entries", params={"session": "s"})).json()[0]
    assert [each["size"] for each in entry["attachments"]] == [len(script)] * len(kinds)
    where = {"session": "s", "checkpoint": entry["checkpoint"]}

    for index, kind in enumerate(kinds):
        got = await ana.get("/attachment", params={**where, "index": index})
        assert got.content == script
        served = kind if kind == "image/png" else "application/octet-stream"
        assert got.headers["content-type"] == served
        assert got.headers["content-disposition"].startswith("attachment;")
        assert got.headers["x-content-type-options"] == "nosniff"
        assert "sandbox" in got.headers["content-security-policy"]
    for wrong in {"index": 5}, *({"checkpoint": each} for each in ("1-0", "0-0", "9-a")):
        assert (await ana.get("/attachment", params=where | wrong)).status_code == 404
    by_turn = {"turn": entry["turn"], "checkpoint": entry["checkpoint"]}
    assert (await ana.get("/attachment", params=by_turn)).content == script
    outsider = await caller("out", "viewer", prefix="other/")
    assert (await outsider.get("/attachment", params=by_turn)).status_code == 404
    assert (await ana.get("/attachment", params={"checkpoint": "1-0"})).status_code == 422


async def test_a_forks_origin_shows_only_to_who_may_read_it(tk, caller, ana):
    await tk.session("other/s").load(HELLO)
    await tk.session("other/s").fork(to="own/copy")
    confined = await caller("in", "viewer", prefix="own/")

    async def origin(http):
        return (await http.get("/session", params={"session": "own/copy"})).json()["forked_from"]

    assert (await origin(ana))["session"] == "other/s"
    assert await origin(confined) is None
    assert len((await confined.get("/sessions", params={"search": "O"})).json()) == 1
    await tk.session("own/copy").delete()
    await tk.session("own/copy").load(HELLO)
    assert await origin(ana) is None


async def test_the_api_and_the_terminal_show_an_edit(tk, serve, ana):
    await serve(Bank().billing)
    turn = await tk.session("s").send("Pay")
    await tk.inbox.approve((await next_ask(turn)).id, by="ana", args={"to": "acme", "cents": 7})
    await finished(turn)

    entries = (await ana.get("/entries", params={"session": "s"})).json()
    assert entries[2]["edited"] == {"by": "ana", "args": '{"cents":7,"to":"acme"}'}
    (ask,) = (await ana.get(f"/turns/{turn.id}/history")).json()["asks"]
    assert (ask["args"]["cents"], ask["original_args"]["cents"]) == (7, 500)

    printed = (await Command("tail", turn.id)).out
    assert "cents=7" in printed.split("approved by ana, edited to ")[1].splitlines()[0]


@pytest.mark.parametrize("remark", [None, "bob noted, on resolving it as retry: go on"])
def test_an_edit_is_read_back_from_among_a_results_notes(remark):
    plain = ToolResult(text="eve edited the arguments to {}.", note="Only its start was kept.")
    edited = results.edited(plain, "Ana B.", ValidatedArgs(args={"to": "} ."}))
    found = edit_of(results.with_note(edited, remark))
    assert found == ShownEdit(by=None if remark else "Ana B.", args='{"to":"} ."}')
    assert edit_of(results.with_note(plain, remark)) is None
