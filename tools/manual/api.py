"""The API reference: an entry for each name that `make names` pins, which mkdocstrings fills in."""

import json
import re

from tests.operations.surface import MODULES, REACHED, pinned

REACHED_INTRO = "You do not import these. A client has them as attributes, or returns them."


def children(name: str, lines: set[str]) -> list[str]:
    child = re.compile(rf"{re.escape(name)}\.(\w+)")
    found = {match[1] for line in lines if (match := child.match(line))}
    return sorted((each for each in found if f"{name}.{each}" not in MODULES), key=str.lower)


def entry(path: str, name: str, heading: str, lines: set[str]) -> str:
    members = children(name, lines)
    if name.startswith("turnkeep.blocking."):
        members = []  # They are made at run time from the async class, to which the entry refers.
    options = {
        "heading": heading,
        "toc_label": heading,
        "members": members,
        "inherited_members": members,
        # A constructor is shown only if it is public.
        "merge_init_into_class": any(line.startswith(f"{name}(") for line in lines),
    }
    return f"::: {path}\n    options: {json.dumps(options)}\n"


def pages() -> dict[str, str]:
    """The text of each page, by its place."""
    lines = pinned()
    parts = {"reached": ["# The inbox and other parts of a client\n", f"{REACHED_INTRO}\n"]}
    parts["reached"] += [
        entry(f"turnkeep.{path}", name, name, lines) for name, path in REACHED.items()
    ]
    for module in MODULES:
        parts[module] = [f"# `{module}`\n"] + [
            entry(f"{module}.{name}", f"{module}.{name}", name, lines)
            for name in children(module, lines)
        ]
    return {f"api/{page}.md": "\n".join(texts) for page, texts in parts.items()}
