"""An extension for Griffe, which reads the source for mkdocstrings."""

from typing import Any

import griffe


class PublicSignatures(griffe.Extension):
    """Shows each signature as a caller would write it."""

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        # A dataclass's constructor is generated after `on_function_instance` has run.
        if isinstance(init := cls.members.get("__init__"), griffe.Function):
            self.on_function_instance(func=init)

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        public = [each for each in func.parameters if not each.name.startswith("_")]
        for each in public:
            match each.default:
                case griffe.ExprCall(function=griffe.ExprName(name="_Default"), arguments=[value]):
                    each.default = value
        func.parameters = griffe.Parameters(*public)
