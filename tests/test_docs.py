"""Each page's Python blocks run top to bottom as one script, and its links lead somewhere."""

import ast
import asyncio
import inspect
import re
from pathlib import Path

import pytest

import turnkeep

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block that needs something from outside, such as an API key, says so in a comment before it.
BLOCK = re.compile(r"(<!-- not run: .+ -->\n+)?^```python\n((?s:.*?))^```", re.MULTILINE)


def script_of(page):
    return "\n".join(code for skipped, code in BLOCK.findall(page.read_text()) if not skipped)


@pytest.mark.parametrize("page", [p for p in PAGES if script_of(p)], ids=lambda page: page.name)
async def test_a_pages_examples_run(page, env, tmp_path, monkeypatch, request):
    if "DATABASE_URL" in script_of(page):
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("postgres"))
    monkeypatch.chdir(tmp_path)
    code = compile(script_of(page), page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)

    def run():
        if inspect.iscoroutine(started := eval(code, {"__name__": "__main__"})):
            asyncio.run(started)

    await asyncio.to_thread(run)


def test_links_resolve_and_the_readme_lists_every_page():
    for page in (*PAGES, ROOT / "CONTRIBUTING.md"):
        for target in re.findall(r"\]\((?!\w+:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    unlisted = [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in PAGES[0].read_text()]
    assert unlisted == []


def test_every_test_that_a_page_names_exists():
    source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text())}
    assert named
    assert [name for name in named if f"def {name}(" not in source] == []


def test_the_reference_has_every_exported_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in turnkeep.__all__ if f"`{name}`" not in reference] == []
