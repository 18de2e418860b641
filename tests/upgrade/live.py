"""`make test-upgrade`: a rolling upgrade from the last release, with real processes of both."""

import asyncio
import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

RELEASE, COMMIT = "0.1.0", "2bf8004"
ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A folder with the release installed. Its dependencies are this environment's."""
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["git", "archive", "-o", folder / "source.tar", COMMIT], cwd=ROOT, check=True)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
    subprocess.run([*install, folder / "site", folder / "source.tar"], check=True)
    return folder / "site"


@asynccontextmanager
async def program(site, *words):
    """Runs program.py from `site`. Yields a function that has a client evaluate an expression."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", Path(__file__).with_name("program.py"), *map(str, words)),
        env={**os.environ, "PYTHONPATH": str(site)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        limit=2**24,
    )

    async def evaluate(expression):
        child.stdin.write(expression.encode() + b"\n")
        return json.loads(await child.stdout.readline())

    try:
        version, path = json.loads(await child.stdout.readline())
        assert Path(path).is_relative_to(site)
        assert (version == RELEASE) == (site != ROOT)
        yield evaluate
    finally:
        child.stdin.close()
        await child.wait()


async def next_ask(client, turn):
    return (await client(f"tk.turn({turn!r}).wait(60)"))["asks"][0]


async def finish(client, turn):
    """Decide each ask in the plainest way. Returns the turn's output."""
    while asks := (state := await client(f"tk.turn({turn!r}).wait(60)"))["asks"]:
        ask = asks[0]
        verb, arguments = {
            "approval": ("approve", ""),
            "question": ("answer", "text='A1'"),
            "breakpoint": ("resume", ""),
            "unknown_outcome": ("resolve", "outcome='happened', result='charged'"),
        }[ask["kind"]]
        await client(f"tk.inbox.{verb}({ask['id']!r}, by='p{len(ask['decisions'])}', {arguments})")
    assert state["status"] == "completed", state["error"]
    assert (await client(f"collect(tk.turn({turn!r}).events())"))[-1]["type"] == "turn.ended"
    assert (await client(f"tk.turn({turn!r}).history()"))["steps"]
    return state["output"]


def payments(ledger):
    return [json.loads(line) for line in ledger.read_text().splitlines()]


# By session: the arguments of its send, and how its answer ends.
SENDS = {
    "approval": ("'approval'", "paid 5"),
    "quorum": ("'quorum'", "paid 5000"),
    "question": ("'question'", "A1"),
    "unknown": ("'unknown'", "charged"),
    "subagent": ("'subagent'", "paid 5"),
    "model-breakpoint": ("'approval', break_on=['desk']", "paid 5"),
    "tool-breakpoint": ("'approval', break_on=['pay']", "paid 5"),
}


@pytest.mark.parametrize("renew", [False, True], ids=["one run", "continuing as new"])
async def test_turns_that_the_release_left_waiting_are_finished_by_this_worker(
    released, env, tmp_path, renew
):
    ledger = tmp_path / "ledger"
    async with program(released, "client") as old:
        async with program(released, "worker", ledger, renew):
            turns = {
                name: await old(f"tk.session({name!r}).send({words}, by='sam')")
                for name, (words, _) in SENDS.items()
            }
            asks = {name: await next_ask(old, turn) for name, turn in turns.items()}
            await old(
                f"tk.inbox.approve({asks['quorum']['id']!r}, by='p0', args={{'cents': 2000}})"
            )
            queued = await old("tk.session('approval').send('Next')")
            steer = await old("tk.session('question').send('Hurry', by='sam', if_busy='steer')")
            await next_ask(old, doomed := await old("tk.session('cancel').send('subagent')"))
        assert len({ask["kind"] for ask in asks.values()}) == 4

        async with program(ROOT, "worker", ledger, renew):
            expected = {name: end for name, (_, end) in SENDS.items()}
            expected |= {"quorum": "paid 2000", "question": "Hurry"}
            for name, turn in turns.items():
                assert (await finish(old, turn)).endswith(expected[name])
            assert await finish(old, queued) == "Done: Next"
            assert (await old(f"tk.turn({steer!r}).result(60)"))["merged_into"] == turns["question"]
            await old(f"tk.turn({doomed!r}).cancel(by='ana')")
            assert (await old(f"tk.turn({doomed!r}).result(60)"))["status"] == "cancelled"
            assert await old("tk.inbox.list()") == []
            assert len(await old("tk.inbox.audit()")) == 12
    paid = sorted((each["version"] == RELEASE, each["cents"]) for each in payments(ledger))
    assert paid == [*[(False, 5)] * 4, (False, 2000), (True, 1)]


@pytest.mark.parametrize("renew", [False, True], ids=["one run", "continuing as new"])
async def test_workers_and_clients_of_both_releases_share_a_queue(released, env, tmp_path, renew):
    ledger = tmp_path / "ledger"
    async with (
        program(released, "worker", ledger, renew),
        program(ROOT, "worker", ledger, renew),
        program(released, "client") as old,
        program(ROOT, "client") as new,
    ):
        turns = [
            (await sender(f"tk.session('{name}-{n}').send({words})"), decider, end)
            for n, (sender, decider) in enumerate([(old, new), (new, old)] * 2)
            for name, (words, end) in SENDS.items()
        ]
        for turn, decider, end in turns:
            assert (await finish(decider, turn)).endswith(end)
    paid = payments(ledger)
    assert list(Counter(each["session"] for each in paid).values()) == [1] * 24
    assert len({each["version"] for each in paid}) == 2


async def test_a_released_worker_that_starts_late_does_no_harm_to_newer_turns(
    released, env, tmp_path
):
    """It cannot replay their histories, so it leaves them to this checkout's worker."""
    ledger = tmp_path / "ledger"
    async with program(ROOT, "worker", ledger, False), program(ROOT, "client") as client:
        turns = {
            await client(f"tk.session({name!r}).send({words})"): end
            for name, (words, end) in SENDS.items()
        }
        for turn in turns:
            await next_ask(client, turn)
        async with program(released, "worker", ledger, False):
            for turn, end in turns.items():
                assert (await finish(client, turn)).endswith(end)
    assert list(Counter(each["session"] for each in payments(ledger)).values()) == [1] * 6
