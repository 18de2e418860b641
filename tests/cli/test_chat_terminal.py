"""What a person at a terminal sees and types."""

import asyncio
import io
import os
import pty
import stat
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.cli.driving import Command
from tests.support.bank import Bank
from tests.support.waiting import eventually, next_ask, results_of
from turnkeep import Agent, Approval, Diff, ToolError, ask_user, tool
from turnkeep.cli.app_loader import load_app
from turnkeep.cli.chat.history import history_for
from turnkeep.cli.parser import parse
from turnkeep.cli.render import asks
from turnkeep.cli.render.markdown import Prose, open_fence, split_finished
from turnkeep.cli.render.results import Result
from turnkeep.cli.runner import run_command
from turnkeep.cli.terminal import Terminal
from turnkeep.core.asks.models import Ask
from turnkeep.settings import Settings
from turnkeep.testing import ScriptedModel, call

EXAMPLE = Path(__file__).parents[2] / "examples" / "coding_agent" / "agent.py"
TEST_RUN = "".join(f"test_{n} PASSED\n" for n in range(400)) + "1 failed"


@tool(approval=True, preview=lambda ctx, args: Diff("one\n", args["text"], name="f"))
def write(path: str, text: str) -> str:
    return f"Wrote {text!r}."


@tool(effect="read")
def run_tests() -> str:
    raise ToolError(TEST_RUN)


def echo():
    return Agent("a", model=ScriptedModel("**Heard.**", per_turn=True))


def writer():
    model = ScriptedModel(call("write", path="f", text="one\ntwo\n"), "Done.", per_turn=True)
    return Agent("a", model=model, tools=[write])


def shown(thing, width=50, *, tty=True):
    out = io.StringIO()
    out.isatty = lambda: tty
    terminal = Terminal(sys.stdin, out, out)
    terminal.out.size, terminal.out._color_system = (width, 24), None
    terminal.say(thing)
    return out.getvalue()


def approval(args, **fields):
    place = {"id": "a", "session": "s", "turn": "t", "agent": "a", "tool": "write"}
    return Ask(
        kind="approval", status="open", opened_at=datetime.now(UTC), args=args, **place, **fields
    )


class Person:
    def __init__(self, keyboard):
        self.keyboard, self.screen, self._read = keyboard, bytearray(), 0

    async def sees(self, text, then=""):
        await eventually(lambda: text.encode() in self.screen[self._read :])
        self._read = self.screen.index(text.encode(), self._read) + len(text.encode())
        if then:
            self._read = len(self.screen)
            os.write(self.keyboard, then.encode())


@pytest.fixture
def chat(env, monkeypatch, tmp_path):
    """Runs `chat` in this process, on a pseudo-terminal."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PROMPT_TOOLKIT_NO_CPR", "1")
    monkeypatch.setenv("PAGER", "")
    monkeypatch.setenv("TURNKEEP_HOME", str(tmp_path))

    @asynccontextmanager
    async def start(status=0):
        ours, theirs = pty.openpty()
        person, loop = Person(ours), asyncio.get_running_loop()
        loop.add_reader(ours, lambda: person.screen.extend(os.read(ours, 1 << 16)))
        with os.fdopen(theirs) as keys, os.fdopen(os.dup(theirs), "w") as screen:
            running = asyncio.create_task(
                run_command(parse(["chat", "s"]), Terminal(keys, screen, screen))
            )
            try:
                yield person
                assert await running == status
            finally:
                running.cancel()
                await asyncio.wait([running])
                loop.remove_reader(ours)
                os.close(ours)

    return start


async def sent(tk):
    return [each.text for each in await tk.session("s").messages() if each.kind == "user"]


def test_a_terminal_shows_text_as_lines_and_a_pipe_keeps_json():
    card = asks.card(approval({"edits": [{"new": 'say("a")\nb\u200b\x1b[2J\r\n'}], "n": "5"}))
    screen = shown(card)
    assert '│ say("a")\n' in screen
    assert "│ b\\u200b\\x1b[2J\\r\n" in screen
    assert "edits[0].new: 2 lines, with hidden characters" in screen
    assert 'n: "5"' in screen
    assert '"new": "say(\\"a\\")\\nb' in shown(card, tty=False)


@pytest.mark.parametrize(("text", "times"), [("aa\nbb\n", 1), ("aa\nbb\nhidden\n", 2)])
def test_text_is_left_to_the_diff_only_if_the_diff_has_all_of_it(text, times):
    diff = "--- /dev/null\n+++ f\n@@ -0,0 +1,2 @@\n+aa\n+bb\n"
    screen = shown(asks.card(approval({"text": text}, preview=diff, preview_kind="diff")))
    assert screen.count("bb") == times


async def test_show_and_approve_print_lines_and_the_diff(tk, serve):
    await serve(writer())
    ask = await next_ask(await tk.session("s").send("go"))
    for words in ("show", ask.id), ("approve", ask.id):
        ran = await Command(*words, width=80)
        screen = ran.out + ran.err
        assert ("│ two\n" in screen, "+two\n" in screen, "\\n" in screen) == (True, True, False)


def test_markdown_wraps_at_words_and_hides_nothing():
    text = "**List<T>** [safe](http://evil.test) &#x202e; \x1b]8;;x\x07 " + "wordy " * 20
    screen = shown(Prose(f"{text}\n\n|a|b|\n|-|-|\n|{'x' * 70}|2|"))
    assert screen.startswith("List<T> safe (http://evil.test) \\u202e")
    assert not set(screen) & set("\x1b\x07\u202e*")
    assert (screen.split().count("wordy"), screen.count("x" * 10) >= 6) == (20, True)
    assert "…" not in screen


@pytest.mark.parametrize(
    "text",
    [
        "__init__.py calls __main__",
        "2*3*4 and x**2 + y**2",
        "a/*/b/*/c and src/**/*.py, lib/**/*.js",
        r"C:\Users\*.txt on \\server, \d+\.\d+",
        "| a | b |\n|---|---|\n| x | y | LOST |",
    ],
)
def test_markdown_keeps_what_only_looks_like_markup(text):
    assert shown(Prose(text)) == text + "\n"


def test_markdown_still_reads_emphasis_and_escapes():
    assert (
        shown(Prose(r"**a**, *b*, _c_, **d**/**e** 这**是**的 f\_g")) == "a, b, c, d/e 这是的 f_g\n"
    )


@pytest.mark.parametrize(
    ("done", "rest"),
    [("a\n\n", "```\nx\n\ny\n"), ("", "1. a\n\n2"), ("# h\n", "b\nc"), ("", "a\n\nb")],
)
def test_only_finished_blocks_leave_the_stream(done, rest):
    assert split_finished(done + rest) == (done, rest)


def test_code_that_is_interrupted_goes_on_as_code():
    assert [open_fence(text) for text in ("```py\nx", "```py\nx\n```", "")] == ["```py\n", "", ""]


def test_one_long_line_shows_both_of_its_ends():
    screen = shown(Result("t", "ok", f"START{'x' * 100_000}END"))
    assert ("START" in screen, "END" in screen, "left out" in screen) == (True, True, True)
    assert len(screen.splitlines()) < 13


async def test_a_long_failure_shows_its_end_and_output_shows_the_rest(serve, chat):
    await serve(Agent("a", model=ScriptedModel(call("run_tests"), "Oh."), tools=[run_tests]))
    async with chat() as person:
        await person.sees("you>", "go\r")
        for text in "✗", "test_0 ", "392 lines left out", "1 failed", "2 requests":
            await person.sees(text)
        assert b"test_200 " not in person.screen
        await person.sees("you>", "/output\r")
        await person.sees("test_200 ")
        await person.sees("you>", "\x04")


async def test_keys_and_slash_commands_and_what_the_next_run_remembers(tk, serve, chat):
    await serve(echo())
    async with chat() as person:
        await person.sees("you>", "oops\x03/compres\r")
        await person.sees("Did you mean /compress?")
        await person.sees("you>", "/help\r")
        await person.sees("Alt-Enter")
        for keys in "//help", "/etc/hosts?", "a\x1b\rb\nc", "\x1b[200~d\re\x1b[201~":
            await person.sees("you>", keys + "\r")
            await person.sees("1 request")
        await person.sees("you>", "/qu")
        await person.sees("/quit", "\x03\x04")
        assert b"**" not in person.screen
    async with chat() as person:
        await person.sees("/etc/hosts?")
        await person.sees("you>", "\x1b[A\r")
        await person.sees("1 request")
        await person.sees("you>", "\x04")
    assert await sent(tk) == ["/help", "/etc/hosts?", "a\nb\nc", "d\ne", "d\ne"]


async def test_piped_slashes_still_go_to_the_model(tk, serve):
    await serve(echo())
    assert (await Command("chat", "s", stdin="/help\n//x\n")).out == "**Heard.**\n" * 2
    assert await sent(tk) == ["/help", "//x"]


async def test_reopening_shows_the_open_ask_and_text_is_edited_as_text(tk, serve, chat):
    await serve(writer())
    await next_ask(await tk.session("s").send("the request"))
    async with chat() as person:
        await person.sees("+two")
        await person.sees("[l]ater>", "e\r")
        await person.sees("path>", "\r")
        await person.sees("text>", "three\r")
        await person.sees("you>", "\x04")
        assert person.screen.count(b"the request") == 1
    assert (await results_of(tk.session("s")))[0].endswith("Wrote 'one\\ntwo\\nthree'.")


async def test_bad_json_in_one_argument_keeps_the_edits_of_the_others(tk, serve, chat):
    @tool(approval=True)
    def save(text: str, copies: int) -> str:
        return f"{text!r} {copies}"

    model = ScriptedModel(call("save", text="a\nb", copies=1), "Done.")
    await serve(Agent("a", model=model, tools=[save]))
    await next_ask(await tk.session("s").send("go"))
    async with chat() as person:
        await person.sees("[l]ater>", "e\r")
        await person.sees("text>", "c\r")
        await person.sees("(JSON)>", "x\r")
        await person.sees("Give a value")
        await person.sees("(JSON)>", "\x7f2\r")
        await person.sees("you>", "\x04")
    assert (await results_of(tk.session("s")))[0].endswith("'a\\nbc' 12")


async def test_a_command_is_not_sent_as_an_answer(tk, serve, chat):
    asking = call("ask_user", question="Where?")
    await serve(Agent("a", model=ScriptedModel(asking, asking, "Done."), tools=[ask_user]))
    await next_ask(await tk.session("s").send("go"))
    async with chat() as person:
        steps = ("/help", "Alt-Enter"), ("/cancle", "Nothing was sent"), ("/tmp", "Where?")
        for keys, effect in (*steps, ("//help", "Done.")):
            await person.sees("/later)>", keys + "\r")
            await person.sees(effect)
        await person.sees("you>", "\x04")
    assert await results_of(tk.session("s")) == ["/tmp", "/help"]


async def test_always_allows_the_tool_from_then_on(serve, chat):
    bank = Bank()
    await serve(bank.app)
    async with chat() as person:
        await person.sees("you>", "pay\r")
        await person.sees("always")
        await person.sees("[l]ater>", "always\r")
        await person.sees("Done.")
        await person.sees("you>", "pay\r")
        await person.sees("Done.")
        await person.sees("you>", "\x04")
    assert len(bank.transfers) == 2


async def test_a_dumb_terminal_gets_no_escapes_and_always_needs_the_policy(
    serve, chat, monkeypatch
):
    monkeypatch.setenv("TERM", "dumb")
    await serve(Bank(approval=Approval(allow_remember=False)).app)
    async with chat() as person:
        await person.sees("you>", "pay\n")
        await person.sees("[l]ater>", "y\n")
        await person.sees("Done.")
        await person.sees("you>", "\x04")
        assert (b"\x1b" in person.screen, b"always" in person.screen) == (False, False)


def test_history_is_private_ignored_by_git_and_free_of_secrets(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    settings = Settings(home=tmp_path)
    history = history_for(settings)
    for text in "two\nlines", " unsaved", "use DB_PASSWORD=hunter2hunter2", "redis://:hunter22@h":
        history.append_string(text)
    assert list(history_for(settings).load_history_strings()) == ["two\nlines"]
    assert stat.S_IMODE((tmp_path / "chat" / "history").stat().st_mode) == 0o600
    assert b"chat" not in subprocess.check_output(["git", "-C", tmp_path, "status", "-s"])


def test_history_stays_off_the_disk_if_sessions_are_encrypted(tmp_path):
    history_for(Settings(home=tmp_path, encryption_keys=("A" * 43 + "=",))).append_string("hi")
    assert not (tmp_path / "chat").exists()


async def test_the_coding_example_takes_more_messages_and_fails_a_failed_command(
    tk, serve, tmp_path, monkeypatch
):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    await serve(load_app(str(EXAMPLE)))
    ran = await Command("chat", "s", stdin="run exit 3\ny\nrun true\nn\nread .\n")
    assert ran.status == 0
    results = [each.status for each in await tk.session("s").messages() if each.kind == "tool"]
    assert results == ["error", "denied", "ok"]
