"""A deleted session stays deleted, and a send that failed leaves nothing."""

import asyncio
import time

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from tests.operations.support import approved, connect, delegating, session_data
from tests.support.bank import Bank
from tests.support.waiting import eventually, finished
from turnkeep import KeyConflict, NotFound, Unavailable
from turnkeep.activities import combined
from turnkeep.client import backend_of
from turnkeep.embedded.ports import free_port


@pytest.mark.parametrize("gated", [False, True], ids=["first advance", "later, with a sub-agent"])
async def test_an_expired_turn_whose_ending_temporal_missed_closes_and_runs_nothing(
    tk, serve, store, temporal, monkeypatch, gated
):
    app, bank = delegating() if gated else ((bank := Bank("Hello.")).app, bank)
    advance, deleted = combined.advance, asyncio.Event()

    async def losing_the_ending(*args, **options):
        result = await advance(*args, **options)
        if result.ended and not result.ended.parent and not deleted.is_set():
            await deleted.wait()
            raise Unavailable("The result was lost.")
        return result

    async def nothing_is_left():
        return not await session_data(tk)

    monkeypatch.setattr(combined, "advance", losing_the_ending)
    await serve(app, sweep_every=0.1)
    turn = await (approved(tk, "s", key="k") if gated else tk.session("s").send("Pay", key="k"))
    await finished(turn)
    requests = len(bank.requests)
    await store.sessions.expire(time.time(), time.time())
    try:
        with pytest.raises(KeyConflict, match="no longer stored"):
            await tk.session("s").send("Pay", key="k")
        with pytest.raises(NotFound):
            await turn.state()
    finally:
        deleted.set()
    assert "deleted" in (await temporal.get_workflow_handle(turn.id).result())["error"]
    await eventually(nothing_is_left)
    assert len(bank.requests) == requests


async def test_a_reset_does_not_bring_a_deleted_session_back(tk, serve, temporal):
    bank = Bank("Hello.")
    await serve(bank.app)
    await finished(turn := await tk.session("s").send("Hi"))
    await tk.session("s").delete()
    reset = ResetWorkflowExecutionRequest(
        namespace="default",
        workflow_execution=WorkflowExecution(workflow_id=turn.id),
        workflow_task_finish_event_id=4,
        request_id="r",
    )
    await temporal.workflow_service.reset_workflow_execution(reset)
    result = await temporal.get_workflow_handle(turn.id).result()
    assert (result["status"], await session_data(tk)) == ("failed", {})
    assert len(bank.billing_model.requests) == 1


@pytest.mark.parametrize("how", ["delete", "expire"])
async def test_sends_that_failed_go_with_their_session(env, how):
    async with connect(temporal_address=f"127.0.0.1:{free_port()}") as tk:
        for text, key in ("short", None), ("long " * 10_000, "k"), ("long " * 10_000, "k"):
            with pytest.raises(Unavailable):
                await tk.session("s").send(text, key=key, labels={"size": text[:5]})
        if how == "delete":
            await tk.session("s").delete()
        else:
            await backend_of(tk).store.sessions.expire(time.time(), time.time())
        assert list(await session_data(tk)) == []


async def test_a_send_that_overlaps_a_delete_is_listed(tk, monkeypatch):
    temporal = backend_of(tk).temporal
    start = temporal.start

    async def after_a_delete(*args):
        await tk.session("s").delete()
        return await start(*args)

    monkeypatch.setattr(temporal, "start", after_a_delete)
    turn = await tk.session("s").send("Hi", labels={"a": "b"})
    assert [state.id for state in await tk.turns.list(labels={"a": "b"})] == [turn.id]
    assert [info.id for info in await tk.sessions.list()] == ["s"]
