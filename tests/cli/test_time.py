from tests.cli.driving import Command
from tests.support.waiting import finished
from turnkeep import App, flow


async def test_a_flow_gets_its_arguments_and_events_and_a_delayed_send_returns(tk, serve):
    @flow
    async def listen(ctx, name: str) -> list:
        return [await ctx.event(name), await ctx.event(name)]

    await serve(App(listen))
    for data in '{"id": 7}', '"again"':
        assert (await Command("notify", "s", "paid", "--key", "k", data)).status == 0
    bad = await Command("notify", "s", "paid", "yes")
    assert (bad.status, "not JSON" in bad.err) == (2, True)
    await Command("notify", "s", "paid")
    sent = await Command("send", "s", "--args", '{"name": "paid"}', "--json")
    assert sent.json["output"] == [{"id": 7}, None]

    later = await Command("send", "s", "x", "--at", "2099-01-31T09:00+01:00")
    assert (later.status, "due at 2099-01-31 08:00:00 UTC" in later.err) == (0, True)
    await Command("cancel", later.out.strip())
    await finished(tk.turn(later.out.strip()), "cancelled")
    assert (await Command("send", "s", "x", "--delay", "2h", "--json")).json["due_at"]


async def test_schedules_are_put_listed_and_deleted(tk):
    put = "schedule", "put", "[b]daily", "--session", "s", "--timezone", "Asia/Tokyo", "--cron"
    assert "fires next at" in (await Command(*put, "0 9 1 7 *", "Report", "--by", "ana")).out
    bad = await Command(*put, "0 9 31 4 *", "Report")
    assert (bad.status, "never fire" in bad.err) == (2, True)
    (row,) = (await Command("schedule", "list", "--json")).json
    assert (row["text"], row["by"], row["next_at"][4:]) == ("Report", "ana", "-07-01T00:00:00Z")
    assert "[b]daily  0 9 1 7 *  Asia/Tokyo" in (await Command("schedule", "list")).out
    assert [(await Command("schedule", "delete", "[b]daily")).status for _ in "12"] == [0, 1]
