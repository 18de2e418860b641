"""What a preview may be, and how it reads in a terminal."""

import pytest

from turnkeep import Ask, Diff, InvalidInput, tool
from turnkeep.cli.render.asks import card
from turnkeep.clock import now

NO_NEWLINE = "\\ No newline at end of file\n"


@pytest.mark.parametrize(
    ("before", "after", "text"),
    [
        ("a\nb\n", "a\nc\n", "--- f\n+++ f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"),
        ("a\r\n", "a\n", "--- f\n+++ f\n@@ -1 +1 @@\n-a\r\n+a\n"),
        ("a\n", "a", f"--- f\n+++ f\n@@ -1 +1 @@\n-a\n+a\n{NO_NEWLINE}"),
        ("", "a\rb\x0cc\n", "--- f\n+++ f\n@@ -0,0 +1 @@\n+a\rb\x0cc\n"),
        (None, "a\n", "--- /dev/null\n+++ f\n@@ -0,0 +1 @@\n+a\n"),
        ("a\n", None, "--- f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n"),
        ("a\n", "a\n", "No change to f."),
        (None, None, "No change to f."),
        (None, "", "Creates f, which is empty."),
        ("", None, "Deletes f, which is empty."),
    ],
)
def test_a_diff_as_text(before, after, text):
    assert str(Diff(before, after, name="f")) == text


def test_a_name_cannot_add_lines():
    assert str(Diff("a\n", "b\n", name="f\n+x")).startswith("--- f +x\n+++ f +x\n@@")


def yields(ctx, args):
    yield "text"


@pytest.mark.parametrize(
    "preview", ["text", True, Diff, Diff("a", "b"), lambda args: "", lambda args, ctx: "", yields]
)
def test_a_wrong_preview_is_refused_where_the_tool_is_defined(preview):
    with pytest.raises(InvalidInput, match=r"pay: preview .* Give a function of \(ctx, args\)"):
        tool(lambda: None, name="pay", preview=preview)


def test_the_terminal_colours_a_diff_and_escapes_it():
    diff = str(Diff("-- old\r\n", "\x1b[2Jnew\u202e\n", name="f"))
    ask = Ask(
        **dict.fromkeys(["id", "session", "turn", "agent", "tool"], "x"),
        kind="approval",
        status="open",
        opened_at=now(),
        preview=diff,
        preview_kind="diff",
        preview_changed=True,
        approved_preview="Before\x07",
    )
    text, piped = card(ask).terminal, card(ask).pipe.plain
    styles = {text.plain[span.start : span.end]: span.style for span in text.spans}
    assert (styles["--- old\\r"], styles["+\\x1b[2Jnew\\u202e"]) == ("red", "green")
    assert styles["\\u202e"] == "reverse"
    assert piped.index("+++") < piped.index("Before\\x07") < piped.index("Arguments")
