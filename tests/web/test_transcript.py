"""Reading a session, and finding one, in Chromium."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from pathlib import Path

from playwright.async_api import expect

from tests.support.bank import Bank
from tests.support.waiting import finished, next_ask
from tests.web.sessions import PNG, message_box, saying, words
from tests.web.support import button, serious_faults
from turnkeep import Agent, Attachment, tool, transcripts
from turnkeep.testing import ScriptedModel, call

MARKDOWN = """# Plan

Some **bold** and `a < b` in setup.py &amp; [a link](https://example.com/a).

| Item | Cost |
|---|--:|
| Tea | 3 |

3. three
4. four

```html
<b>code</b>
```

<img src=x onerror="window.hacked=1"> <script>window.hacked=1</script>

![chart](URL/healthz?leak) [![inner](URL/healthz?leak)](https://example.com/b)
[one](javascript:window.hacked=1) [two](JaVa&#83;cript:1) [three](data:text/html,x)
[four](#/sessions/other) [five](//example.com) <vbscript:x> ![six](data:image/png;base64,AAAA)
"""


def conversation(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


async def content_of(download):
    return await asyncio.to_thread(Path(await download.path()).read_bytes)


class Held(ScriptedModel):
    """Streams its reply, and ends it only once `gate` is set."""

    def __init__(self, *script):
        super().__init__(*script)
        self.gate = asyncio.Event()

    @asynccontextmanager
    async def request_stream(self, *args, **kwargs):
        async with super().request_stream(*args, **kwargs) as stream:
            yield stream
            await self.gate.wait()


async def test_a_reply_is_safe_markdown_while_it_streams_and_after(tk, serve, url, open_page):
    model = Held(MARKDOWN.replace("URL", url))
    await serve(Agent("writer", model=model))
    page = await open_page("vic", "viewer", at="/sessions")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    await tk.session("s").send("**as typed**")
    await page.goto(f"{url}/#/sessions/s")

    for reply in page.locator(".draft .words"), page.locator(".by-model .words"):
        await expect(reply).to_contain_text("![six](data:image/png;base64,AAAA)")
        await expect(reply).to_contain_text("a < b in setup.py & a link.")
        await expect(reply).to_contain_text("<script>window.hacked=1</script>")
        await expect(reply.locator("strong, td, ol[start='3'] li, pre")).to_have_text(
            ["bold", "Tea", "3", "three", "four", "<b>code</b>"]
        )
        links = await reply.locator("a").evaluate_all("all => all.map(a => [a.text, a.href])")
        assert links == [
            ["a link", "https://example.com/a"],
            ["Image: chart", f"{url}/healthz?leak"],
            ["Image: inner", "https://example.com/b"],
        ]
        await expect(reply.locator("img, script, h1, b")).to_have_count(0)
        model.gate.set()
    await expect(page.locator(".by-user .words")).to_have_text("**as typed**")
    assert await page.evaluate("window.hacked") is None
    assert not [each for each in fetched if "leak" in each]
    assert await serious_faults(page) == []


async def test_json_and_deep_nesting_lose_no_text(tk, open_page):
    typed, deep = json.dumps({"path": "C:\\*a*\\"}), "> " * 150 + "bottom"
    await tk.session("s").load(conversation("Typed", typed, "Deep", deep))
    page = await open_page("vic", "viewer", at="/sessions/s")
    await expect(words(page)).to_contain_text(["Typed", typed, "Deep", "bottom"])


async def test_images_show_and_other_files_download(tk, serve, open_page):
    @tool(effect="read")
    async def photo() -> list:
        """Take a photo."""
        return ["**plain**", Attachment.from_bytes(PNG, name="photo.png")]

    await serve(Agent("eye", model=ScriptedModel(call("photo"), "Seen"), tools=[photo]))
    drawing = b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>'
    files = [Attachment.from_bytes(PNG), Attachment.from_bytes(drawing, name="é.svg")]
    await finished(await tk.session("a/b").send("Look", attachments=files))
    page = await open_page("vic", "viewer", at="/sessions/a%2Fb")

    for _ in "the session's page", "the turn's":
        images = page.locator(".transcript img")
        await expect(images).to_have_count(2)
        for image in await images.all():
            await expect(image).to_have_js_property("naturalWidth", 1)
        await expect(page.locator(".call pre").last).to_contain_text("**plain**")
        async with page.expect_download() as saving:
            await page.get_by_role("link", name="é.svg").click()
        saved = await saving.value
        assert saved.suggested_filename == "é.svg"
        assert await content_of(saved) == drawing
        if "#/sessions" in page.url:
            await page.get_by_role("link", name="Open turn").click()
            await page.get_by_role("region", name="Timeline").wait_for()


async def test_an_edited_call_shows_what_ran_and_a_fork_names_its_origin(tk, serve, open_page):
    await serve(Bank().billing)
    turn = await tk.session("s").send("Pay")
    ask = await next_ask(turn)
    page = await open_page("vic", "viewer", at="/sessions/s")
    await expect(page.locator(".call .gist")).to_contain_text("500")

    await tk.inbox.approve(ask.id, by="ana", args={"to": "acme", "cents": 2**53 + 1})

    await expect(page.locator(".call summary")).to_have_text(
        f'transfer_funds{{"cents":{2**53 + 1},"to":"acme"}}editedok'
    )
    await expect(page.locator(".call h3").first).to_have_text("Arguments, as edited by ana")
    await expect(page.locator(".call pre").nth(1)).to_contain_text("500")
    await finished(turn)
    await tk.session("s").fork(to="copy")
    await page.evaluate("location.hash = '#/sessions/copy'")
    await expect(page.locator(".facts")).to_contain_text("forked from s")
    await expect(page.locator(".call .edited")).to_be_visible()
    assert await serious_faults(page) == []
    await page.locator(".facts").get_by_role("link").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("s")


async def test_a_session_that_is_started_again_shows_only_its_new_messages(tk, serve, open_page):
    await serve(saying("desk", "Hello"))
    session = tk.session("s")
    await session.load(conversation("old 1", "old 2"))
    # A read that a deletion cuts in two gets a 503.
    page = await open_page("sam", "sender", at="/sessions/s", tolerate=["404", "503"])
    await expect(words(page)).to_have_text(["old 1", "old 2"])
    await page.clock.install()
    await page.reload()
    await expect(words(page)).to_have_count(2)

    for texts in ["a", "b"], ["c", "d", "e", "f"], ["g"], []:
        await session.delete()
        if texts:
            await session.load(conversation(*texts))
        await page.clock.fast_forward(5000)
        await expect(words(page)).to_have_text(texts)
    await expect(page.locator(".facts")).to_contain_text("A new session")
    await expect(message_box(page)).to_be_visible()


async def test_the_start_of_a_long_session_is_one_press_away(tk, open_page):
    await tk.session("s").load(conversation(*(f"message {n}" for n in range(1150))))
    page = await open_page("vic", "viewer", at="/sessions/s")

    await button(page, "Go to the start").click()

    await expect(page.get_by_text("message 0", exact=True)).to_be_in_viewport()
    assert await words(page).all_inner_texts() == [f"message {n}" for n in range(1150)]


async def test_a_session_is_exported_in_every_format(tk, open_page):
    session = tk.session("a/b")
    await session.load(conversation("Hi", "Hello"))
    page = await open_page("vic", "viewer", at="/sessions/a%2Fb")
    links = page.locator(".export a")
    await expect(links).to_have_count(len(transcripts.NAMES))

    for link, name in zip(await links.all(), transcripts.NAMES, strict=True):
        await page.get_by_text("Export", exact=True).click()
        async with page.expect_download() as saving:
            await link.click()
        saved = await saving.value
        assert saved.suggested_filename == f"a-b.{name}.json"
        messages = json.loads(await content_of(saved))
        assert [[*each] for each in messages] == [[*each] for each in await session.export(name)]
        assert "Hello" in str(messages)


async def test_the_list_is_searched_by_id_and_the_address_keeps_the_search(tk, open_page):
    for name in "Order-17", *(f"other-{n}" for n in range(55)):
        await tk.session(name).load(conversation("Hi"))
    page = await open_page("sam", "sender", at="/sessions")
    search = page.get_by_label("Search by id")

    await search.fill("order")
    await expect(page.locator("td.main")).to_have_text(["Order-17"])
    await expect(page).to_have_url(re.compile(r"#/sessions\?search=order$"))
    await page.get_by_role("link", name="Order-17").click()
    await words(page).wait_for()
    await page.go_back()
    await expect(page.locator("td.main")).to_have_text(["Order-17"])
    assert await serious_faults(page) == []

    await search.fill("fresh")
    await page.get_by_role("link", name="Start a session named fresh").click()
    await expect(message_box(page)).to_be_visible()
