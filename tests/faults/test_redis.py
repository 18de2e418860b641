"""Redis killed, and Redis brought back from an older file."""

import shutil

import pytest

from tests.support.waiting import eventually, finished, next_ask


def back_up(redis, name):
    return shutil.copytree(redis.folder / "appendonlydir", redis.folder / name)


def restore(redis, backup):
    redis.kill()
    shutil.rmtree(redis.folder / "appendonlydir")
    shutil.copytree(backup, redis.folder / "appendonlydir")
    redis.start()


async def parked(turn):
    async def is_behind():
        blocked = (await turn.state()).blocked
        return blocked and blocked.reason == "store_behind"

    await eventually(is_behind, 25)


async def test_an_ask_outlives_a_restart_of_redis(shop, tk, redis):
    await shop.worker()
    turn, ask = await shop.waiting()
    redis.kill()
    redis.start()
    assert await tk.inbox.list() == [ask]
    await shop.approve(turn)
    await shop.assert_refunded_once(turn)


async def test_with_redis_down_as_a_tool_returns_the_write_is_retried_and_the_tool_is_not(
    shop, redis
):
    await shop.worker()
    turn = await shop.held_at("paid")
    redis.kill()
    shop.ledger.release("paid")
    await eventually(lambda: "A write is waiting" in shop.log)
    redis.start()
    await shop.assert_refunded_once(turn)
    assert [ask.kind for ask in await turn.asks()] == ["approval"]


async def lose_the_payment(shop, redis):
    """Takes Redis back to before an approval whose refund has been paid."""
    worker = await shop.worker()
    turn, _ = await shop.waiting()
    older = back_up(redis, "older")
    shop.ledger.hold("answering")
    await shop.approve(turn)
    await shop.reached("answering")
    worker.kill()
    shop.ledger.release("answering")
    newer = back_up(redis, "newer")
    restore(redis, older)
    await shop.worker()
    await parked(turn)
    assert [shop.ledger.count(point) for point in ("planning", "paid", "answering")] == [1, 1, 1]
    return turn, newer


async def test_a_turn_parks_on_an_older_file_and_goes_on_once_the_newer_is_back(shop, redis):
    turn, newer = await lose_the_payment(shop, redis)
    restore(redis, newer)
    await shop.assert_refunded_once(turn)
    assert shop.ledger.count("planning") == 1


async def test_a_parked_turn_can_be_cancelled_and_never_says_that_its_call_did_not_run(shop, redis):
    turn, _ = await lose_the_payment(shop, redis)
    await turn.cancel(by="ana")
    await finished(turn, "cancelled")
    (result,) = [m for m in await shop.session.export("openai") if m["role"] == "tool"]
    assert "unknown" in result["content"]
    await shop.assert_tidy(turn)
    assert shop.ledger.count("paid") == 1


@pytest.mark.parametrize("knows_the_turn", [True, False])
async def test_a_waiting_turn_whose_ask_redis_lost_says_so_and_regenerates_nothing(
    shop, redis, knows_the_turn
):
    await shop.worker(sweep_every=0.5)
    before_the_turn = back_up(redis, "before")
    turn = await shop.held_at("planning")
    older = back_up(redis, "older") if knows_the_turn else before_the_turn
    shop.ledger.release("planning")
    await next_ask(turn, "approval")
    newer = back_up(redis, "newer")
    restore(redis, older)
    await parked(turn)
    restore(redis, newer)
    await shop.approve(turn)
    await shop.assert_refunded_once(turn)
    assert shop.ledger.count("planning") == 1
