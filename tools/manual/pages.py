"""The written pages. Their links are made for GitHub, and some lead out of docs/.

The site gets a copy of each file that is linked to. Zensical then checks the anchors.
"""

import html
import posixpath
import re
from pathlib import Path

OUTSIDE_DOCS = {"README.md": "overview.md", "CONTRIBUTING.md": "contributing.md"}
IMAGES = (".png", ".svg")
# Code is matched first, so that nothing in it is taken for a link.
CODE_OR_LINK = re.compile(
    r"(?P<ticks>`+)(?s:.+?)(?P=ticks)"
    r"|(?P<before>\]\(|^\[[^]]+\]: +)(?!\w+:)(?P<path>[^)#\s]+)",
    re.MULTILINE,
)


class BrokenLinks(Exception):
    pass


def place_of(path: str) -> str:
    """Where a file of the repository is among the site's pages."""
    place = OUTSIDE_DOCS.get(path, path.removeprefix("docs/"))
    return place if place.endswith((".md", *IMAGES)) else f"{place}.md"


def code_in_table(code: str) -> str:
    """GitHub needs a pipe escaped here, and the site would show the backslash."""
    if r"\|" not in code:
        return code
    return "<code>" + html.escape(code.strip("`")).replace(r"\|", "&#124;") + "</code>"


def gather(root: Path) -> dict[str, bytes]:
    """The content of each page and image, by its place."""
    paths = [*OUTSIDE_DOCS, *sorted(f"docs/{page.name}" for page in root.glob("docs/*.md"))]
    broken: list[str] = []

    def relink(source: str, text: str) -> str:
        def replace(match: re.Match[str]) -> str:
            if match["ticks"]:
                in_table = text[text.rfind("\n", 0, match.start()) + 1] == "|"
                return code_in_table(match[0]) if in_table else match[0]
            path = posixpath.normpath(posixpath.join(posixpath.dirname(source), match["path"]))
            if path.startswith(("/", "../")) or not (root / path).is_file():
                line = text.count("\n", 0, match.start()) + 1
                broken.append(f"{source}:{line}: {match['path']} is not a file of this repository")
            elif path not in paths:
                paths.append(path)
            folder = posixpath.dirname(place_of(source))
            return match["before"] + posixpath.relpath(place_of(path), folder or ".")

        return CODE_OR_LINK.sub(replace, text)

    files = {}
    for path in paths:  # It grows as links are found.
        file = root / path
        if file.suffix in IMAGES:
            content = file.read_bytes()
        elif file.suffix == ".md":
            content = relink(path, file.read_text()).encode()
        else:
            content = f"# `{path}`\n\n````{file.suffix[1:]}\n{file.read_text()}````\n".encode()
        files[place_of(path)] = content
    if broken:
        raise BrokenLinks("\n".join(broken))
    return files
