"""What the page says while a server is dead or stopped, and how it recovers."""

import re
import signal
import sqlite3
from contextlib import closing

import pytest
from playwright.async_api import expect

import turnkeep
from tests.cli.driving import line_with, process
from tests.support.servers import MemoryTemporal, WithOwnServer
from tests.support.waiting import eventually
from turnkeep.embedded.processes import RedisServer

FAILED = ["Failed to load resource"]
HEADERS = {"X-Turnkeep": "1"}
BEGIN = """async () => {
  const { get, post } = await import("./web/api.js");
  const messages = [{ role: "user", content: "Hi" }];
  const calls = [get("/turns"), post("/messages", { session: "s", messages })];
  const told = (error) => [error.message, error.uncertain];
  window.outcomes = Promise.all(calls.map((call) => call.catch(told)));
}"""


class TestAServerBehindIt(WithOwnServer):
    @pytest.mark.parametrize(
        ("own", "name"),
        [
            (MemoryTemporal, "Temporal"),
            pytest.param(RedisServer, "Redis", marks=pytest.mark.thorough),
        ],
        indirect=["own"],
    )
    async def test_is_named_while_it_is_dead(self, own, name, open_page):
        page = await open_page("vi", "viewer", tolerate=FAILED)
        notice = page.locator("#outage")
        own.kill()
        await expect(notice).to_have_text(re.compile(f"^{name}, [^.]* is not answering"))
        own.start()
        await expect(notice).to_be_hidden()
        await expect(page.locator(".who")).to_contain_text("vi")

    @pytest.mark.parametrize("own", [RedisServer], indirect=True)
    async def test_has_no_address_for_a_stranger_and_a_link_opens_once_it_is_back(
        self, own, open_page, url, token
    ):
        secret = await token("vi", "viewer")
        own.kill()
        page = await open_page(at=f"/turns?token={secret}", tolerate=FAILED)
        await expect(page.locator("#outage")).to_contain_text("Redis")
        await expect(page.locator("#app")).to_contain_text("will open by itself")
        answers = [
            await page.request.get(f"{url}/healthz"),
            await page.request.get(f"{url}/v1/health"),
            await page.request.get(f"{url}/v1/me", headers={"Authorization": "Bearer tk_x"}),
            await page.request.post(f"{url}/v1/sign-in", data={"token": "x"}, headers=HEADERS),
        ]
        for text in [await page.content(), *[await answer.text() for answer in answers]]:
            assert ("redis" in text.lower(), str(own.port) in text) == (True, False)
        own.start()
        await expect(page).to_have_title("Turns · turnkeep")

    @pytest.mark.parametrize("own", [RedisServer], indirect=True)
    async def test_lets_people_sign_in_while_full_and_out_while_dead(self, own, store, caller):
        http = await caller("ana", "admin")
        secret = http.headers.pop("Authorization").removeprefix("Bearer ")
        await store._db.read("CONFIG SET", "maxmemory", 1)
        assert (await http.post("/sign-in", json={"token": secret}, headers=HEADERS)).is_success
        own.kill()
        assert (await http.post("/sign-out", headers=HEADERS)).is_success
        assert not http.cookies


class TestTheDatabase:
    @pytest.fixture
    async def tk(self, env, tmp_path, monkeypatch):
        monkeypatch.setenv("TURNKEEP_DATABASE_URL", f"sqlite:///{tmp_path}/db")
        async with turnkeep.connect() as client:
            yield client

    async def test_is_named_while_it_cannot_be_read(self, open_page, url, tmp_path):
        page = await open_page("vi", "viewer")

        async def well():
            return await (await page.request.get(f"{url}/v1/health")).json() == {"down": []}

        await eventually(well)
        with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as db:
            (apps,) = db.execute(
                "select tbl_name from sqlite_master where name like '%apps'"
            ).fetchone()
            db.execute(f"alter table {apps} rename to away")
            await page.reload()
            await expect(page.locator("#outage")).to_contain_text("The database is not answering")
            assert (await page.request.get(f"{url}/healthz")).ok
            db.execute(f"alter table away rename to {apps}")
        await expect(page.locator("#outage")).to_be_hidden()


async def test_a_stopped_server_is_noticed_and_a_write_is_not_said_to_have_failed(tk, open_page):
    async with process("serve", "--port", "0") as server:
        base = re.search(r"http://\S+", await line_with(server.stdout, "Server ready"))[0]
        page = await open_page("ana", "admin", base=base, tolerate=FAILED)
        await page.clock.install()
        streams = []
        page.on("request", lambda request: "/asks/events" in request.url and streams.append(1))
        async with page.expect_response("**/asks/events"):
            await page.reload()
        await expect(page.get_by_text("Nothing is waiting")).to_be_visible()

        server.send_signal(signal.SIGSTOP)
        await page.evaluate(BEGIN)

        async def noticed():
            await page.clock.fast_forward(45_000)
            return len(streams) > 1 and await page.locator("#outage").is_visible()

        await eventually(noticed)
        await expect(page.locator("#outage")).to_contain_text("The server is not answering")
        read, write = await page.evaluate("outcomes")
        assert read == ["The server is not answering. Try again.", False]
        assert ("may or may not have gone through" in write[0], write[1]) == (True, True)

        server.send_signal(signal.SIGCONT)
        await expect(page.locator("#outage")).to_be_hidden()
        await page.close()


async def test_a_view_first_opened_in_an_outage_opens_when_it_is_over(open_page):
    page = await open_page("vi", "viewer", tolerate=FAILED)
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    await page.context.set_offline(True)
    await page.get_by_role("link", name="Sessions").click()
    await expect(page.locator("main")).to_contain_text("It will open by itself")
    await page.context.set_offline(False)
    await expect(page.get_by_role("heading", name="Sessions", exact=True)).to_be_visible()

    await page.route("**/views/turns.js", lambda route: route.fulfill(status=404))
    await page.get_by_role("link", name="Turns").click()
    await expect(page.locator("main")).to_contain_text("missing from the server")
