import asyncio
import os
import pty
import signal
from tempfile import TemporaryDirectory

import pytest

from tests.cli.driving import Command, process
from tests.support.bank import TRANSFER, Bank
from tests.support.waiting import eventually, next_ask, results_of
from turnkeep import Agent
from turnkeep.testing import ScriptedModel, call


async def test_each_answer_decides_its_own_call(tk, serve):
    bank = Bank()
    await serve(bank.app)
    script = 'pay\ny\n\npay\ne {"to": "bo", "cents": 1}\npay\nd too much\n'
    chat = await Command("chat", "s", stdin=script)
    assert (chat.status, chat.out) == (0, "Done.\n" * 3)
    assert bank.transfers == [("acme", 500), ("bo", 1)]
    assert "too much" in (await results_of(tk.session("s")))[-1]


async def test_parallel_asks_are_put_in_order(serve):
    bank = Bank([TRANSFER, call("transfer_funds", to="bo", cents=2)], "Done.")
    await serve(bank.app)
    assert (await Command("chat", "s", stdin="pay\nn\ny\n")).status == 0
    assert bank.transfers == [("bo", 2)]


@pytest.mark.parametrize(
    "answer", ["", "l\n", "\ny\n", "yes but half\ny\n", "e {\ny\n", 'e {"to": 1}\ny\n']
)
async def test_anything_but_a_valid_decision_leaves_the_ask_open(tk, serve, answer):
    bank = Bank()
    await serve(bank.app)
    chat = await Command("chat", "s", stdin=f"pay\n{answer}")
    (ask,) = await tk.inbox.list()
    assert (chat.status, bank.transfers) == (3, [])
    assert f"turnkeep approve {ask.id[:10]}" in chat.err


async def test_a_waiting_turn_is_taken_up_and_a_decision_elsewhere_is_noticed(tk, serve):
    await serve(Bank().app)
    ask = await next_ask(await tk.session("s").send("pay up", by="bo"))
    chat = Command("chat", "s", stdin=None)
    await chat.says('"cents": 500')
    await tk.inbox.approve(ask.id, by="ana")
    await chat.says("Done.")
    chat.finish_input()
    assert (await chat).status == 0
    assert "bo> pay up" in chat.err
    assert "approved by ana" in chat.err


async def test_at_a_terminal_keys_typed_ahead_approve_nothing(serve):
    bank = Bank()
    await serve(bank.app)
    await type_at_a_terminal(
        [
            (b"you>", b"pay\ry\r"),
            (b"[l]ater>", b"e\r"),
            (b'"cents": 500}', b"\x7f\x7f}\r"),
            (b"you>", b"\x04"),
        ]
    )
    assert bank.transfers == [("acme", 50)]


async def test_ctrl_c_during_a_turn_offers_a_cancel_and_the_chat_goes_on(tk, serve):
    await serve(Agent("a", model=ScriptedModel("word " * 999, delay=0.1)))
    script = [(b"you>", b"go\r"), (b"word", None), (b"[l]eave>", b"c\r"), (b"you>", b"\x04")]
    await type_at_a_terminal(script)
    assert [turn.status for turn in await tk.turns.list()] == ["cancelled"]


async def type_at_a_terminal(script):
    ours, theirs = pty.openpty()
    screen, earlier = bytearray(), bytearray()
    loop = asyncio.get_running_loop()
    loop.add_reader(ours, lambda: screen.extend(os.read(ours, 4096)))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    plain = {**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    state = TemporaryDirectory()
    plain["XDG_STATE_HOME"] = state.name  # for the chat's history
    try:
        async with process("chat", "s", env=plain, **streams) as chat:
            for prompt, keys in script:
                await eventually(lambda prompt=prompt: prompt in screen)
                earlier += screen
                screen.clear()
                if keys:
                    os.write(ours, keys)
                else:
                    chat.send_signal(signal.SIGINT)
            assert await chat.wait() == 0
            return earlier + screen
    finally:
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)
        state.cleanup()
