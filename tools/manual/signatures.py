"""An extension for Griffe, which reads the source for mkdocstrings."""

from typing import Any

import griffe


class HidePrivateParameters(griffe.Extension):
    """A dataclass's private fields are parameters of its constructor, but are not public."""

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        if isinstance(init := cls.members.get("__init__"), griffe.Function):
            public = [each for each in init.parameters if not each.name.startswith("_")]
            init.parameters = griffe.Parameters(*public)
