import asyncio
import json
import sys
from subprocess import PIPE

import pytest

from tests.cli.driving import Command
from tests.support.provider import APIS, Provider, Say
from tests.support.waiting import finished
from tests.transcripts.recordings import SHARED, recorded, result, says, user
from turnkeep import Agent, Compaction
from turnkeep.core import limits
from turnkeep.core.errors import InvalidInput, KeyConflict, SessionBusy, TooLarge
from turnkeep.testing import ScriptedModel
from turnkeep.transcripts import read_messages

CHAT = [user("go"), says(None, ("a", "pay", '{"n":  1}')), result("a", "ok"), says("Paid. é")]


def gist():
    return ScriptedModel.using(lambda _: "The gist.")


async def test_of_two_imports_at_once_one_is_stored_whole(tk):
    chats = [CHAT, [user("other")]]
    ends = await asyncio.gather(*map(tk.session("s").load, chats), return_exceptions=True)
    (lost,) = [at for at, end in enumerate(ends) if isinstance(end, KeyConflict)]
    assert "already exists" in str(ends[lost])
    assert await tk.session("s").export() == chats[1 - lost]


async def test_a_busy_session_is_refused(tk):
    turn = await tk.session("s").send("hi")
    with pytest.raises(SessionBusy, match="open turn"):
        await tk.session("s").load(CHAT)
    await turn.cancel()


async def test_a_broken_or_oversized_conversation_stores_nothing(tk, monkeypatch):
    with pytest.raises(InvalidInput, match="Message 5"):
        await tk.session("s").load([*CHAT, result("z", "")])
    monkeypatch.setattr(limits, "MAX_SESSION_BYTES", 200)
    with pytest.raises(TooLarge, match="limit of 200"):
        await tk.session("s").load(CHAT)
    assert await tk.sessions.list() == []


async def test_a_last_call_stays_open_until_the_next_message_closes_it_as_unknown(tk, serve):
    await serve(Agent("a", model=gist()))
    session = tk.session("s")
    await session.load(CHAT[:2])
    assert await session.export() == CHAT[:2]
    await finished(await session.send("Well?"))
    assert (await session.messages())[2].status == "unknown"


async def test_when_the_assistant_opens_the_view_starts_with_a_user_and_the_export_does_not(tk):
    chat = [says("Welcome."), user("hi")]
    await tk.session("s").load({"messages": chat})
    assert [message.kind for message in await tk.session("s").view()] == ["user", "model", "user"]
    assert await tk.session("s").export() == chat


async def test_our_own_export_comes_back_whole(tk, serve, store):
    model = ScriptedModel.using(lambda _: "A long answer. " * 50)
    await serve(Agent("a", model=model, compaction=Compaction(8000, gist())))
    old, new, plain = map(tk.session, ["old", "new", "plain"])
    await old.load(CHAT)
    for _ in range(4):
        await finished(await old.send("More", by="ana"))
    assert (await old.compact()).status == "compacted"
    loaded = await new.load(json.dumps(await old.export("turnkeep")).encode())
    assert (loaded.format, loaded.messages, loaded.warnings) == ("turnkeep", 12, [])
    assert await new.export("turnkeep") == await old.export("turnkeep")
    assert (await new.view(), await new.checkpoints()) == (
        await old.view(),
        await old.checkpoints(),
    )
    assert await store.chains.head("new") == await store.chains.head("old")
    await plain.load(await old.export())
    assert await plain.export() == await old.export()


async def test_imported_thinking_goes_back_to_anthropic_whole(tk, serve):
    async with Provider(Say("Hello.", thinking="hm"), "Again.") as provider:
        await serve(Agent("a", model=provider.model("anthropic")))
        await finished(await tk.session("old").send("hi"))
        chat = await tk.session("old").export("anthropic")
        chat[1]["content"].insert(1, {"type": "redacted_thinking", "data": "sealed"})
        await tk.session("new").load(chat)
        await finished(await tk.session("new").send("more"))
    assert [b["type"] for b in chat[1]["content"]] == ["thinking", "redacted_thinking", "text"]
    assert (provider.requests[1]["messages"][1], provider.refusals) == (chat[1], [])


@pytest.mark.parametrize("path", recorded("*.md", "LICENSES/*", "tau-airline-domain/*"))
def test_a_file_with_no_conversation_is_refused(path):
    with pytest.raises(InvalidInput, match=r"Invalid JSON at line 1|in no format"):
        read_messages(path.read_bytes())


@pytest.mark.parametrize("path", recorded("anthropic/*", "tau-airline/*", "swe-*/*", every=4))
async def test_a_real_conversation_imports_compacts_and_goes_on(tk, serve, path):
    session = tk.session("s")
    loaded = await session.load(path)
    before = await session.export()
    assert len(before) == loaded.messages
    # Each file meets one provider. The recorded signatures are not the loopback server's own.
    api = APIS[sorted(SHARED.glob("*/*")).index(path) % len(APIS)]
    long = path.parent.name != "anthropic"
    async with Provider("Done.") as provider:
        model = provider.model(api if long else "chat")
        await serve(Agent("a", model=model, compaction=Compaction(8000, gist())))
        if long:
            done = await session.compact()
            assert (done.status, done.degraded) == ("compacted", False), done.reason
            assert done.tokens_after < done.tokens_before
        state = await finished(await session.send("And now?"))
    assert (state.output, provider.refusals, len(provider.requests)) == ("Done.", [], 1)
    assert ("The gist." in str(provider.requests[0])) == long
    assert await session.export() == [*before, user("And now?"), says("Done.")]


@pytest.mark.parametrize("path", recorded("swe-smith/*"))
async def test_one_long_request_compacts_by_itself_before_it_goes_on(tk, serve, path):
    session = tk.session("s")
    await session.load(path)
    before = await session.export()
    async with Provider("Done.", window=8000) as provider:
        model = provider.model("anthropic")
        await serve(Agent("a", model=model, compaction=Compaction(8000, gist())))
        state = await finished(await session.send())
    assert (state.output, provider.refusals, len(provider.requests)) == ("Done.", [], 1)
    sent = json.dumps(provider.requests[0]["messages"])
    assert "The gist." in sent
    assert json.dumps(before[0]["content"]) in sent
    assert len(sent) < len(json.dumps(before)) / 2


async def turnkeep(*words, stdin=b""):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "turnkeep", *words, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    out, err = await process.communicate(stdin)
    assert process.returncode == 0, err
    return json.loads(out)


async def test_the_commands_import_from_stdin_and_export_the_view(env):
    piped = json.dumps({"system": "Be brief.", "messages": CHAT[3:]}).encode("utf-16")
    loaded = await turnkeep("import", "-", "--session", "s", "--json", stdin=piped)
    assert (loaded["messages"], loaded["instructions"]) == (1, "Be brief.")
    assert "system prompt is not stored" in loaded["warnings"][0]
    view = (await Command("export", "s", "--view", "--format", "pydantic-ai")).json
    assert [message["kind"] for message in view] == ["request", "response"]
