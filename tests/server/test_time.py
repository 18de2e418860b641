from tests.support.waiting import finished
from turnkeep import App, flow


async def test_a_sender_gives_arguments_times_and_events(tk, serve, caller):
    @flow
    async def listen(ctx, name: str) -> list:
        return [await ctx.event(name), await ctx.event(name)]

    await serve(App(listen))
    http, customer = await caller("sam", "sender"), await caller("c", "end_user", prefix="s")
    for data, key in (1, "a"), (2, "a"), (3, "b"):
        event = {"session": "s", "name": "paid", "data": data, "key": key}
        assert (await http.post("/notifications", json=event)).status_code == 204
    turn = (await http.post("/turns", json={"session": "s", "args": {"name": "paid"}})).json()
    assert (await finished(tk.turn(turn["id"]))).output == [1, 3]
    send = {"session": "s", "text": "x"}
    for due in {"delay": 3600}, {"at": "2099-01-31T09:00:00+01:00"}:
        assert (await http.post("/turns", json=send | due)).json()["due_at"]
        assert (await customer.post("/turns", json=send | due)).status_code == 403
    for bad in {"delay": -1}, {"delay": True}, {"at": "2099-01-31T09:00"}, {"args": {}}:
        assert (await http.post("/turns", json=send | bad)).status_code == 422


async def test_a_prefix_confines_schedules(caller):
    acme = await caller("ana", "sender", prefix="acme/", agents=[])
    other = await caller("bob", "sender", prefix="other/")
    put = {"name": "a/b?c", "cron": "@yearly", "session": "acme/1", "text": "Go", "by": "eve"}
    row = (await acme.post("/schedules", json=put)).json()
    assert (row["by"], row["roles"]) == ("ana", ["sender"])
    assert (await acme.post("/schedules", json=put | {"agent": "a"})).status_code == 403
    assert (await acme.post("/schedules", json=put | {"cron": "soon"})).status_code == 422
    assert (await other.post("/schedules", json=put | {"session": "other/1"})).status_code == 409
    assert (await other.delete("/schedules", params={"name": "a/b?c"})).status_code == 404
    assert [(await http.get("/schedules")).json() for http in (acme, other)] == [[row], []]
    assert (await acme.delete("/schedules", params={"name": "a/b?c"})).status_code == 204
    assert (await acme.get("/schedules")).json() == []
