from tests.support.bank import Bank
from tests.support.waiting import finished


async def test_a_turn_is_sent_decided_and_read_with_identities_from_the_credentials(
    tk, serve, caller
):
    bank = Bank()
    await serve(bank.app)
    sam, ana = await caller("sam", "sender"), await caller("ana", "approver")
    sent = (await sam.post("/turns", json={"session": "a/b", "text": "Pay", "by": "eve"})).json()
    path = f"/turns/{sent['id']}"
    (ask,) = (await ana.get(path, params={"wait": 30})).json()["asks"]
    assert (await ana.get("/asks")).json() == [ask]
    edit = {"args": {"to": "acme", "cents": 7}, "by": "eve", "roles": ["admin"]}
    assert (await ana.post(f"/asks/{ask['id']}/approve", json=edit)).json()["status"] == "applied"
    await finished(tk.turn(sent["id"]))
    assert bank.transfers == [("acme", 7)]

    (row,) = (await ana.get("/audit")).json()
    assert (row["by"], row["roles"], row["door"], row["requested_by"]) == (
        "ana",
        ["approver"],
        "http",
        "sam",
    )
    assert (row["asked_args"]["cents"], row["args"]["cents"]) == (500, 7)
    context = (await ana.get(f"/asks/{ask['id']}/context")).json()
    assert (context["request"], context["result"]["text"]) == ("Pay", "sent 7 to acme")
    history = (await ana.get(f"{path}/history")).json()
    assert (len(history["steps"]), len(history["asks"])) == (5, 1)
    assert "Run transfer_funds" in [event["summary"] for event in history["temporal"]]
    assert (await ana.get(f"{path}/events")).text.count("event: turn.ended") == 1
    assert len((await ana.get("/entries", params={"session": "a/b"})).json()) == 6
    overview = (await ana.get("/overview")).json()
    assert (overview["turns_by_status"], overview["waits"]["histogram"][0]["count"]) == (
        {"completed": 1},
        1,
    )
