import asyncio
import json
import shutil
from pathlib import Path

import pytest

from tests.support.bank import TRANSFER, Bank
from tests.support.waiting import PATIENCE, eventually, first_event
from turnkeep import Agent, Approval, Context, Event, ask_user, tool
from turnkeep.server.agui.translate import EventTranslator
from turnkeep.testing import ScriptedModel, call

CLIENT = Path(__file__).parent / "agui_client"
PAY = {"id": "m1", "role": "user", "content": "Pay"}
needs_node = pytest.mark.skipif(
    not (shutil.which("node") and (CLIENT / "node_modules").exists()),
    reason="needs Node and: npm install --no-package-lock --prefix tests/server/agui_client",
)


def post(http, *resume, thread="s", messages=(PAY,), tools=()):
    body = {"threadId": thread, "runId": "r", "messages": messages, "resume": resume}
    return http.post("/ag-ui", json={**body, "tools": tools})


async def run(http, *resume, **options):
    response = await post(http, *resume, **options)
    assert response.status_code == 200, response.text
    events = [json.loads(x[5:]) for x in response.text.split("\n") if x.startswith("data:")]
    assert events[0]["type"] == "RUN_STARTED"
    return events


def reply(interrupt, payload=True, status="resolved"):
    return {"interruptId": interrupt["id"], "status": status, "payload": payload}


def interrupts(events):
    assert [e["type"] for e in events[-3:-1]] == ["STATE_SNAPSHOT", "MESSAGES_SNAPSHOT"], events
    return events[-1]["outcome"]["interrupts"]


def of(events, type_, field):
    return [event[field] for event in events if event["type"] == type_]


async def test_a_resumed_run_repeats_nothing_and_both_runs_are_safe_to_repeat(tk, serve, ana):
    bank = Bank(["Paying.", TRANSFER], "Done.")
    await serve(bank.billing)
    first = await run(ana)
    (asked,) = interrupts(first)
    assert [asked["toolCallId"]] == of(first, "TOOL_CALL_START", "toolCallId")
    assert interrupts(await run(ana)) == [asked]
    for _ in range(2):
        edit = {"approved": True, "editedArgs": {"to": "acme", "cents": 7}}
        second = await run(ana, reply(asked, edit))
        assert "".join(of(second, "TEXT_MESSAGE_CONTENT", "delta")) == "Done."
        assert of(second, "TOOL_CALL_START", "toolCallId") == []
        assert of(second, "TOOL_CALL_RESULT", "toolCallId") == [asked["toolCallId"]]
        assert (second[-1]["outcome"], second[-1]["result"]) == ({"type": "success"}, "Done.")
    assert (bank.transfers, len(await tk.turns.list())) == ([("acme", 7)], 1)
    assert [(r.by, r.door) for r in await tk.inbox.audit()] == [("ana", "http")]


async def test_nothing_is_decided_by_a_resume_that_is_unclear_partial_or_foreign(tk, serve, ana):
    bank = Bank([TRANSFER, call("transfer_funds", to="b", cents=1)], "Done.")
    await serve(bank.billing)
    one, two = sorted(interrupts(await run(ana)), key=lambda i: i["metadata"]["args"]["to"])
    unclear = [None, {}, 1, "no", [True], {"approved": "false"}, {"editedArgs": {}}]
    unclear += [{"approved": True, x: "y"} for x in ("by", "roles", "editedargs", "verdict")]
    for payload in unclear:
        assert (await run(ana, reply(one), reply(two, payload)))[-1]["code"] == "invalid_decision"
    assert two["id"] in (await run(ana, reply(one)))[-1]["message"]
    assert (await run(ana, reply(one), reply(two), thread="t"))[-1]["code"] == "not_found"
    assert "open interrupts" in (await run(ana, messages=[{**PAY, "id": "m2"}]))[-1]["message"]
    assert (await tk.inbox.audit(), len(await tk.turns.list())) == ([], 1)

    await run(ana, reply(one, {"verdict": "approve"}), reply(two, True, "cancelled"))
    assert bank.transfers == [("acme", 500)]
    assert (await run(ana, reply(one), reply(two)))[-1]["code"] == "already_decided"


async def test_roles_prefixes_and_the_quorum_hold_and_an_unseen_edit_asks_again(serve, caller):
    bank = Bank(approval=Approval(roles="finance", quorum=2))
    await serve(bank.billing)
    sam = await caller("sam", "sender", "finance")
    bob, eve = [await caller(name, "approver", "finance") for name in ("bob", "eve")]
    assert (await post(bob)).status_code == 403
    (asked,) = interrupts(await run(sam))
    for barred in sam, await caller("al", "approver"), await caller("x", "admin", prefix="x"):
        assert (await post(barred, reply(asked))).status_code == 403
    edit = {"approved": True, "editedArgs": {"to": "acme", "cents": 9}}
    (again,) = interrupts(await run(bob, reply(asked, edit)))
    assert (again["metadata"]["votes"], again["metadata"]["args"]["cents"]) == (["bob"], 9)
    assert interrupts(await run(eve, reply(asked))) == [again]
    assert interrupts(await run(eve, messages=[])) == [again]
    assert (await run(eve, reply(again)))[-1]["result"] == "Done."
    assert bank.transfers == [("acme", 9)]


async def test_an_expired_interrupt_is_an_error_until_it_is_cancelled(tk, serve, ana):
    await serve(Bank(approval=Approval(expires=0.2)).billing)
    turn = await tk.session("s").send("Pay")
    asked = {"id": (await first_event(turn, "ask.closed")).data["ask"]}
    assert "expired" in (await run(ana, reply(asked)))[-1]["message"]
    assert (await run(ana, reply(asked, None, "cancelled")))[-1]["result"] == "Done."


async def test_a_question_takes_text_and_a_failed_turn_is_a_run_error(serve, ana):
    model = ScriptedModel(call("ask_user", question="Which?"), ValueError("broken"))
    await serve(Agent("a", model=model, tools=[ask_user]), model_tries=1)
    (asked,) = interrupts(await run(ana))
    assert (asked["reason"], asked["message"]) == ("input_required", "Which?")
    events = await run(ana, reply(asked, "A1"))
    assert "A1" in of(events, "TOOL_CALL_RESULT", "content")[0]
    assert (events[-1]["type"], "broken" in events[-1]["message"]) == ("RUN_ERROR", True)


async def test_a_cancelled_turn_ends_its_run_as_cancelled(tk, serve, ana):
    async def never(_):
        await asyncio.Event().wait()

    await serve(Agent("a", model=ScriptedModel(never)))
    running = asyncio.create_task(run(ana))
    (state,) = await eventually(tk.turns.list)
    await tk.turn(state.id).cancel()
    assert (await running)[-1]["outcome"] == {"type": "cancelled"}


def test_discarded_text_is_ended_and_dropped_and_a_reconnect_gets_only_the_rest():
    def translated(translator, type_, **data):
        return translator.translate(Event(type=type_, data={"message_id": "a", **data}))

    translator = EventTranslator([], [])
    translated(translator, "text.delta", text="Hel")
    again = EventTranslator(translator.snapshot().messages, [])
    end, snapshot = translated(translator, "text.discarded")
    assert (end.type, snapshot.messages) == ("TEXT_MESSAGE_END", [])
    assert translated(again, "text.delta", text="Hel") == []
    start, rest = translated(again, "text.delta", text="lo")
    assert (start.type, rest.delta) == ("TEXT_MESSAGE_START", "lo")


@needs_node
@pytest.mark.parametrize("delegated", [False, True])
async def test_the_official_client_drives_a_turn_through_an_approval(
    tk, serve, url, token, delegated
):
    @tool(effect="read")
    async def rates(ctx: Context) -> str:
        """Look up the rates."""
        await ctx.progress({"done": 1, "of": None})
        return "1%"

    bank = Bank(["Paying.", TRANSFER], call("rates"), "Done.", tools=[rates])
    model = ScriptedModel(call("delegate_to_billing_agent", task="Pay"), "Done.")
    await serve(Agent("boss", model=model, subagents=[bank.billing]) if delegated else bank.billing)
    command = "node", CLIENT / "drive.js", f"{url}/v1/ag-ui", await token("ana", "admin")
    node = await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=-1)
    try:
        out, warnings = await asyncio.wait_for(node.communicate(), PATIENCE)
    except TimeoutError:
        node.kill()
        pytest.fail(f"The client hangs. {await tk.turns.list()}\n{asyncio.all_tasks()}")
    assert (node.returncode, warnings.decode()) == (0, "")
    _, last = json.loads(out)
    assert (last["result"], bank.transfers) == ("Done.", [("acme", 7)])
    ((name, progress),) = last["custom"]
    assert (name, progress["data"]) == ("turnkeep.tool.progress", {"done": 1, "of": None})
    said = [m["content"] for m in last["messages"] if m["role"] != "tool" and m.get("content")]
    assert said == ["Pay", "Paying.", *["Done."] * (1 + delegated)]
    assert sum("sent 7 to acme" in m.get("content", "") for m in last["messages"]) == 1


async def test_repeating_a_failed_run_retries_its_turn(tk, serve, ana):
    faults = [RuntimeError("down"), RuntimeError("still down")]
    bank = Bank(TRANSFER, lambda _: faults.pop() if faults else "Done.", approval=False)
    await serve(bank.billing)
    endings = [(await run(ana))[-1]["type"] for _ in range(4)]
    assert endings == ["RUN_ERROR", "RUN_ERROR", "RUN_FINISHED", "RUN_FINISHED"]
    first, second, _ = await tk.turns.list()
    assert len(bank.transfers) == 1
    assert (await ana.post(f"/turns/{first.id}/retry")).json()["id"] == second.id
