"""Connections, Cluster, replicas and the format version, on real servers."""

import asyncio
import time
from contextlib import AsyncExitStack

import pytest

from tests.operations.support import (
    approved,
    connect,
    delegating,
    redis_node,
    restrict,
    serving,
    session_data,
)
from tests.support.bank import Bank
from tests.support.waiting import events_of, eventually, finished, next_ask
from turnkeep import InvalidInput, Unavailable
from turnkeep.client import backend_of
from turnkeep.embedded.ports import free_port
from turnkeep.store import FORMAT

pytestmark = pytest.mark.seam


@pytest.fixture
async def cluster(tmp_path):
    async with AsyncExitStack() as stack:
        nodes = []
        for first, last in (0, 5460), (5461, 10922), (10923, 16383):
            bus = free_port()
            options = "--cluster-enabled", "yes", "--cluster-port", bus
            node = await stack.enter_async_context(redis_node(tmp_path, *options))
            await node.redis.execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
            for other in nodes:
                await other.redis.execute_command("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
            nodes.append(node)

        async def formed():
            infos = [await node.redis.execute_command("CLUSTER", "INFO") for node in nodes]
            return all(b"cluster_state:ok" in info for info in infos)

        await eventually(formed)
        yield nodes


async def test_gated_turns_lists_forks_and_delete_work_on_a_cluster(env, cluster):
    app, bank = delegating()
    ids = ["a", "b", "c", "d", "{e}", "f}{"]
    url, *_ = [await restrict(node, env["TURNKEEP_APP"]) for node in cluster]
    async with serving(app, redis_url=url) as tk:
        turns = [await tk.session(id_).send("Pay", labels={"team": "x"}) for id_ in ids]
        asks = [await next_ask(turn) for turn in turns]
        assert all([await node.redis.dbsize() for node in cluster])
        assert {ask.id for ask in await tk.inbox.list()} == {ask.id for ask in asks}
        for ask, turn in zip(asks, turns, strict=True):
            await tk.inbox.approve(ask.id, by="ana")
            await finished(turn)
        assert len(bank.transfers) == len(ids)
        listed = await tk.turns.list(labels={"team": "x"})
        assert [state.session for state in listed if not state.parent] == ids
        assert [info.id for info in await tk.sessions.list()] == ids[::-1]
        assert (await events_of(turns[0]))[0].type == "turn.started"
        fork = await tk.session("a").fork(to="fork")
        assert await fork.export() == await tk.session("a").export()
        assert await session_data(tk)
        for id_ in [*ids, "fork"]:
            await tk.session(id_).delete()
        assert await session_data(tk) == {}

        await cluster[2].redis.config_set("maxmemory-policy", "allkeys-lru")
        assert "allkeys-lru" in str(await backend_of(tk).store.inspection.durability())
    with pytest.raises(InvalidInput, match="Cluster"):
        async with connect(redis_url=cluster[0].url, redis_replicas=1):
            pass


async def test_a_write_counts_only_once_a_replica_has_it(env, tmp_path):
    bank = Bank()
    async with (
        redis_node(tmp_path, "--repl-diskless-sync-delay", 0) as primary,
        redis_node(tmp_path, "--replicaof", "127.0.0.1", primary.port) as replica,
    ):

        async def replicating():
            await primary.redis.set("probe", 1)
            return await primary.redis.wait(1, 100)

        await eventually(replicating)
        async with serving(bank.app, redis_url=primary.url, redis_replicas=1) as tk:
            await approved(tk, "done")
            turn = await tk.session("waiting").send("Pay")
            ask = await next_ask(turn)
            await replica.redis.replicaof("NO", "ONE")
            with pytest.raises(Unavailable, match="0 of 1 Redis replicas"):
                await tk.session("refused").send("Pay")
            assert [state.session for state in await tk.turns.list()] == ["done", "waiting"]
            primary.process.kill()
        async with serving(bank.app, redis_url=replica.url) as tk:
            await tk.inbox.approve(ask.id, by="ana")
            await finished(tk.turn(turn.id))
            assert (await tk.session("done").export())[-1]["content"] == "Done."
    assert len(bank.transfers) == 2


async def test_a_newer_format_is_refused_and_left_as_it_is(store):
    assert await store.metadata("format") == str(FORMAT)
    await store.set_metadata("format", str(FORMAT + 2))
    with pytest.raises(Unavailable, match=f"format {FORMAT + 2}.*Upgrade turnkeep"):
        async with connect():
            pass
    assert await store.metadata("format") == str(FORMAT + 2)


async def test_a_blocked_event_loop_is_not_taken_for_a_dead_redis(env, monkeypatch):
    open_connection, blocks = asyncio.open_connection, [2.1]  # longer than a connection may take

    async def blocking_once(*args, **options):
        if blocks:
            time.sleep(blocks.pop())
        return await open_connection(*args, **options)

    monkeypatch.setattr(asyncio, "open_connection", blocking_once)
    async with connect() as tk:
        assert await tk.turns.list() == []
    assert not blocks
