from tests.compaction.histories import asked, stored, tags
from tests.support.processes import Ledger, WorkerProcess
from tests.support.waiting import events_of, eventually, finished
from turnkeep import Agent, App, Compaction, Settings
from turnkeep.testing import ScriptedModel
from turnkeep.workers import Tuning


def build(ledger):
    async def summarise(messages):
        ledger.note("asked", request=asked(messages))
        if ledger.count("asked") == 3:
            await ledger.passing("third chunk")
        return f"gist of {len(asked(messages))}"

    compaction = Compaction(2000, ScriptedModel.using(summarise))
    return App(Agent("a", model=ScriptedModel.using(lambda _: "<M>"), compaction=compaction))


async def test_a_worker_killed_in_a_staged_summary_repeats_no_finished_chunk(tk, store, tmp_path):
    ledger, workers = Ledger(tmp_path), []

    def start():
        workers.append(
            WorkerProcess(build, ledger, Settings.from_env(), Tuning(heartbeat_timeout=2))
        )

    ledger.hold("third chunk")
    session = await stored(tk, store, "U " + "C R " * 14 + "M")
    turn = await session.send("<U>")
    try:
        start()
        await eventually(lambda: ledger.count("third chunk"))
        workers[0].kill()
        start()
        await finished(turn)
    finally:
        for worker in workers:
            worker.kill()
    requests = [entry["request"] for entry in ledger.entries("asked")]
    assert [request for request in requests if requests.count(request) > 1] == requests[2:4]
    assert tags(await session.view()) == "summary U M"
    assert len(await events_of(turn, "compaction.started")) == 1
    assert (await turn.steps())[0].usage.requests == len(requests) - 1
