"""A preview as an approver sees it."""

from playwright.async_api import expect

from tests.governance.test_previews import Till, ask_after
from tests.support.waiting import finished
from tests.web.support import serious_faults
from turnkeep import Approval, Diff


def preview(page):
    return page.get_by_role("group", name="The preview", exact=True)


def approve(page):
    return page.get_by_role("button", name="Approve", exact=True)


async def top_of(locator):
    return (await locator.bounding_box())["y"]


async def test_it_is_above_the_arguments_and_a_change_asks_again(tk, serve, open_page):
    till = Till()
    turn, first = await till.start(tk, serve)
    page = await open_page("ana", "approver", at=f"/asks/{first.id}")
    await expect(preview(page)).to_have_text("Pay 5 of 100.")
    assert await top_of(preview(page)) < await top_of(page.get_by_label("cents"))
    till.balance = "<b>7</b>"
    await approve(page).click()
    second = await ask_after(tk, first)
    await page.evaluate("id => { location.hash = `/asks/${id}` }", second.id)
    await expect(preview(page)).to_have_text("Pay 5 of <b>7</b>.")
    await expect(page.get_by_role("group", name="The earlier preview")).to_have_text(first.preview)
    await expect(page.get_by_role("article").get_by_text("The preview changed")).to_have_count(1)
    assert (till.paid, await serious_faults(page)) == ([], [])
    await approve(page).click()
    await finished(turn)
    assert till.paid == [5]


async def test_it_follows_an_edit_and_says_when_it_has_not(tk, serve, open_page):
    _, ask = await Till(approval=Approval(quorum=2)).start(tk, serve)
    page = await open_page("ana", "approver", at=f"/asks/{ask.id}")
    caveat = page.get_by_text("of the arguments before your changes")
    await expect(preview(page)).to_have_text("Pay 5 of 100.")
    await expect(caveat).to_be_hidden()
    await page.get_by_label("cents").fill("4")
    await expect(caveat).to_be_visible()
    await tk.inbox.approve(ask.id, by="bo", args={"cents": 3})
    await expect(preview(page)).to_have_text("Pay 3 of 100.")
    await expect(page.get_by_text("This preview was made after bo")).to_be_visible()


async def test_a_failure_is_shown_as_one(tk, serve, open_page):
    till = Till()
    till.balance = OSError("the bank is down")
    _, ask = await till.start(tk, serve)
    page = await open_page("ana", "approver", at=f"/asks/{ask.id}")
    await expect(preview(page)).to_have_text("The preview failed: OSError: the bank is down")
    await expect(page.get_by_role("heading", name="What this will do")).to_have_count(0)


async def test_a_long_diff_is_marked_by_line_and_folds(tk, serve, open_page):
    after = "keep\n\u202enew\n" + "".join(f"line {n}\n" for n in range(900))
    till = Till(preview=lambda ctx, args: Diff("keep\n-- old\r\n", after, name="notes.txt"))
    _, ask = await till.start(tk, serve)
    page = await open_page("ana", "approver", at=f"/asks/{ask.id}", color_scheme="dark")
    await expect(page.locator("[data-line=removed]")).to_have_text("--- old␍")
    await expect(page.locator("[data-line=added]").first).to_have_text("+U+202Enew")
    assert await top_of(approve(page)) < 1000
    assert await serious_faults(page) == []
    await page.get_by_role("button", name="Show all 906 lines").press("Enter")
    await expect(preview(page)).to_contain_text("+line 899")
    assert await top_of(approve(page)) < 1300


async def test_one_that_is_cut_says_so_while_it_is_folded(tk, serve, open_page):
    till = Till(preview=lambda ctx, args: Diff(None, "a line\n" * 9000, name="notes.txt"))
    _, ask = await till.start(tk, serve)
    page = await open_page("ana", "approver", at=f"/asks/{ask.id}")
    await expect(page.get_by_text("more characters cannot be shown")).to_be_visible()
    await expect(page.get_by_role("button", name="Show the first 3,998 lines")).to_be_visible()


async def test_an_edit_that_is_no_vote_takes_the_focus_off_the_button(tk, serve, open_page):
    till = Till()
    _, ask = await till.start(tk, serve)
    page = await open_page("ana", "approver", at=f"/asks/{ask.id}")
    till.balance = 7
    await page.get_by_label("cents").fill("4")
    await page.get_by_role("button", name="Approve with changes").press("Enter")
    await expect(preview(page)).to_have_text("Pay 4 of 7.")
    await expect(page.get_by_role("article")).to_be_focused()
    till.balance = OSError("down")
    await approve(page).click()
    for words in "Preview changed", "Preview failed":
        await expect(page.get_by_label("Open asks")).to_contain_text(words)
    await expect(page.get_by_role("article")).not_to_contain_text("not approved yet")
