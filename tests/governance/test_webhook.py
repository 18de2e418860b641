import asyncio
import base64
import threading
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook

from tests.operations.support import approved, delegating, serving
from tests.support.bank import Bank
from tests.support.waiting import eventually, finished, next_ask
from turnkeep import Approval, InvalidInput
from turnkeep.activities.asks import webhooks
from turnkeep.client import backend_of
from turnkeep.core.asks import webhook
from turnkeep.core.errors import Unavailable
from turnkeep.settings import Settings

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


class Receiver(BaseHTTPRequestHandler):
    """Answers with the server's `status`; with None, not at all."""

    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        event = Webhook(SECRET).verify(body, dict(self.headers))
        self.server.seen.append(
            {**event, "id": self.headers["webhook-id"], "path": self.path, "status": status}
        )
        if status is None:
            self.server.closing.wait()
            return
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Retry-After", self.server.retry_after)
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def receiver(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.seen, server.status, server.closing = [], 204, threading.Event()
        server.retry_after = "soon"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("TURNKEEP_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/hook")
        monkeypatch.setenv("TURNKEEP_WEBHOOK_SECRET", SECRET)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.closing.set()
        server.shutdown()


async def test_a_delivery_outlives_its_turn_and_its_worker_and_follows_no_redirect(
    tk, serve, receiver
):
    receiver.status, bank = 307, Bank()
    worker = await serve(bank.billing)
    turn = await tk.session("s").send("Pay")
    ask = await next_ask(turn)
    await eventually(lambda: receiver.seen)
    await tk.inbox.approve(ask.id, by="ana")
    await finished(turn)
    await worker.aclose()

    receiver.status = 204
    await serve(bank.billing)
    await eventually(lambda: receiver.seen[-1]["status"] == 204)
    first, *_, last = receiver.seen
    assert {(e["id"], e["path"], e["type"]) for e in receiver.seen} == {
        (first["id"], "/hook", "ask.opened")
    }
    assert (last["data"]["id"], last["data"]["args"]) == (ask.id, ask.args)


async def test_an_ask_is_announced_once_as_it_opens_and_once_as_it_escalates(tk, serve, receiver):
    await serve(Bank(approval=Approval(quorum=2, escalate_after=0.3)).billing)
    turn = await tk.session("s").send("Pay")
    ask = await next_ask(turn)
    await eventually(lambda: len(receiver.seen) >= 2)
    for name in "ana", "bob":
        await tk.inbox.approve(ask.id, by=name)
    await finished(turn)
    assert sorted(event["type"] for event in receiver.seen) == ["ask.escalated", "ask.opened"]
    assert len({event["id"] for event in receiver.seen}) == 2


async def test_a_silent_receiver_is_tried_again(tk, serve, receiver, monkeypatch):
    monkeypatch.setattr(webhooks, "_TRY_SECONDS", 0.3)
    receiver.status = None
    await serve(Bank().billing)
    await tk.session("s").send("Pay")
    await eventually(lambda: receiver.seen)
    receiver.status = 204
    await eventually(lambda: receiver.seen[-1]["status"] == 204)
    assert receiver.seen[0]["status"] is None


async def first_delivery(tk, serve, receiver, temporal):
    await serve(Bank().billing)
    await tk.session("s").send("Pay")
    await eventually(lambda: receiver.seen)
    return temporal.get_workflow_handle(
        backend_of(tk).workflow_id("webhook", receiver.seen[0]["id"])
    )


async def test_a_410_ends_the_delivery(tk, serve, receiver, temporal):
    receiver.status = 410
    delivery = await first_delivery(tk, serve, receiver, temporal)

    async def is_settled():
        return len(receiver.seen) > 1 or (await delivery.describe()).close_time

    await eventually(is_settled)
    assert len(receiver.seen) == 1


async def test_the_next_try_waits_for_retry_after(tk, serve, receiver, temporal):
    receiver.status, receiver.retry_after = 429, "600"
    delivery = await first_delivery(tk, serve, receiver, temporal)

    async def failed_tries():
        pending = (await delivery.describe()).raw_description.pending_activities
        return [each for each in pending if each.attempt > 1]

    [waiting] = await eventually(failed_tries)
    failed_at = waiting.last_attempt_complete_time.seconds
    assert waiting.next_attempt_schedule_time.seconds - failed_at >= 599
    await delivery.terminate()


@pytest.mark.parametrize(
    ("header", "attempt", "seconds"),
    [
        ("120", 1, 120),
        ("Thu, 01 Jan 2026 00:05:00 GMT", 1, 300),
        ("Thu Jan  1 00:05:00 2026", 1, 300),
        ("9" * 5000, 1, 86400),
        ("0", 4, 8),
        ("Wed, 31 Dec 2025 00:00:00 GMT", 80, 3600),
        *((junk, 2, 2) for junk in ("", "soon", "-5", "nan", "²")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after_lengthens_a_wait_by_up_to_a_day(header, attempt, seconds):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    assert webhook.wait_after(attempt, header, now).total_seconds() == seconds


def test_while_secrets_rotate_either_one_verifies(monkeypatch):
    new = "whsec_" + base64.b64encode(bytes(32)).decode()
    monkeypatch.setenv("TURNKEEP_WEBHOOK_SECRET", f"{new} {SECRET}")
    secrets = Settings.from_env().webhook_secret
    headers = webhook.signed_headers(secrets, "msg_1", b"{}", datetime.now(UTC))
    assert [Webhook(each).verify(b"{}", headers) for each in (new, SECRET)] == [{}, {}]


async def test_a_delivery_that_cannot_start_does_not_hold_the_turn(tk, serve, monkeypatch, caplog):
    async def refuse(*_):
        raise Unavailable("refused")

    monkeypatch.setattr(webhooks.webhooks, "start", refuse)
    monkeypatch.setattr(webhooks, "_START_TRIES", 2)
    await serve(Bank().billing)
    turn = await tk.session("s").send("Pay")
    ask = await next_ask(turn)
    await asyncio.gather(tk.inbox.approve(ask.id, by="ana"), finished(turn))
    assert f"will not get ask.opened of {ask.id}" in caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("URL", url) for url in ("", "hooks", "http://[x")),
        *(("SECRET", secret) for secret in ("", "hunter2", f"{SECRET} hunter2")),
    ],
)
def test_a_missing_or_malformed_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"TURNKEEP_WEBHOOK_{name}", value)
    with pytest.raises(InvalidInput, match=f"^TURNKEEP_WEBHOOK_{name} "):
        Settings.from_env()


async def test_endings_are_announced_only_if_asked_for_even_after_a_terminate(env, receiver):
    async with serving(delegating()[0]) as tk:
        await approved(tk, "unannounced")
        await eventually(lambda: receiver.seen)
    async with serving(delegating()[0], webhook_events=("turn.ended",)) as tk:
        completed = await approved(tk, "s")
        await next_ask(terminated := await tk.session("t").send("Pay"))
        await backend_of(tk).temporal.terminate(terminated.id, "By hand.")
        await finished(terminated, "cancelled")
        await eventually(lambda: len({event["id"] for event in receiver.seen}) == 3)
    endings = {
        e["data"]["id"]: e["data"]["output"] for e in receiver.seen if e["type"] == "turn.ended"
    }
    assert endings == {completed.id: "Done.", terminated.id: None}
    with pytest.raises(InvalidInput, match="Choose from"):
        Settings(webhook_events=("turn.finished",))
