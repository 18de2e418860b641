"""Each page's Python blocks run top to bottom as one script, and the site has every page."""

import ast
import asyncio
import inspect
import re
from pathlib import Path

import pytest

import turnkeep
from tools.manual import api, pages

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NAVIGATION = (ROOT / "mkdocs.yml").read_text().partition("\nnav:\n")[2]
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


def test_the_readme_and_the_site_list_every_page_in_the_same_groups():
    written = {page.name for page in PAGES[1:]} - {"index.md"}
    tables = re.findall(
        r"^\| (\w+) \| Covers \|\n((?:\|.*\n)+)", PAGES[0].read_text(), re.MULTILINE
    )
    readme = [(group, re.findall(r"\(docs/(.+?)\)", rows)) for group, rows in tables]
    site = [
        (group, [name for name in re.findall(r"\S+\.md", rows) if name in written])
        for group, rows in re.findall(r"^  - (\w+):\n((?: {6}.*\n)+)", NAVIGATION, re.MULTILINE)
    ]
    assert readme == site
    assert sorted(name for _, names in readme for name in names) == sorted(written)


def test_the_site_lists_every_page_of_the_api():
    assert set(re.findall(r"api/\S+", NAVIGATION)) == set(api.pages())


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "docs").mkdir()
    for name in ("README.md", "CONTRIBUTING.md", "docs/a.md", "app.py"):
        (tmp_path / name).write_text("text\n")
    return tmp_path


def test_links_that_leave_docs_lead_to_copies_on_the_site(repository):
    code = "`tools[0](x)`\n```python\ntools[0](x)\n```\n"
    (repository / "README.md").write_text("[a](docs/a.md#top) [b](https://example.com/b)")
    (repository / "docs/a.md").write_text(f"{code}[`app`](../app.py) [c](../CONTRIBUTING.md)")
    files = pages.gather(repository)
    assert files["overview.md"] == b"[a](a.md#top) [b](https://example.com/b)"
    assert files["a.md"].decode() == f"{code}[`app`](app.py.md) [c](contributing.md)"
    assert b"py\ntext\n" in files["app.py.md"]


def test_a_pipe_in_a_tables_code_loses_its_escape(repository):
    (repository / "docs/a.md").write_text("| `a \\| b` |\n\n`grep a\\|b`")
    assert pages.gather(repository)["a.md"] == b"| <code>a &#124; b</code> |\n\n`grep a\\|b`"


@pytest.mark.parametrize("page", ["README.md", "CONTRIBUTING.md", "docs/a.md"])
@pytest.mark.parametrize("link", ["[x](gone.md#top)", "![x](gone.png)", "[x]: ../gone.py"])
def test_a_link_to_a_missing_file_is_reported_with_its_line(repository, page, link):
    (repository / page).write_text(f"# Title\n\n{link}\n")
    with pytest.raises(pages.BrokenLinks, match=f"{page}:3: .*gone"):
        pages.gather(repository)


def test_every_test_that_a_page_names_exists():
    source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text())}
    assert named
    assert [name for name in named if f"def {name}(" not in source] == []


def test_the_reference_has_every_exported_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in turnkeep.__all__ if f"`{name}`" not in reference] == []
