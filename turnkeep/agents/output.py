"""An agent's output type, and the tool that carries an answer of it."""

import inspect
import json
import operator
import sys
from functools import partial, reduce
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from turnkeep.agents.builtin import Builtin
from turnkeep.agents.unions import Unions
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.errors import InvalidInput
from turnkeep.core.messages import NativeOutputSpec, ToolSpec
from turnkeep.core.wire import JsonObject, canonical, explain

_WAY_OUT = "Give a type, such as a pydantic model or A | B, or NativeOutput(type)."


class FinalResult(Builtin):
    """With `native` set, the model is not offered it: its reply's text holds the arguments."""

    def __init__(self, agent: str, output: Any) -> None:
        super().__init__("final_result", "output", "Give the final answer.", None)
        self.native: NativeOutputSpec | None = None
        # If `output` is one of pydantic-ai's markers, its module is loaded.
        if isinstance(output, getattr(sys.modules.get("pydantic_ai.output"), "NativeOutput", ())):
            marker: Any = output
            output = marker.outputs
            name = marker.name or self.name
            self.native = NativeOutputSpec(name, marker.description, marker.strict, marker.template)
        members = output if self.native and isinstance(output, list | tuple) else [output]
        for member in members:
            _check_supported(agent, member)
        try:
            self.type = reduce(operator.or_, members)
            self._adapter: TypeAdapter[Any] = TypeAdapter(self.type)
            schema = self._adapter.json_schema()
        except Exception as error:
            reason = str(error).partition("\n")[0]
            raise InvalidInput(
                f"{agent}'s output type has no JSON schema: {reason} {_WAY_OUT}"
            ) from None
        self._unions = Unions(schema, self._adapter)
        # Providers take only an object as a tool's arguments.
        self._wrapped = schema.get("type") != "object"
        if self._wrapped:
            shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            schema = {"type": "object", "properties": {"response": schema}, **shared}
            schema["required"] = ["response"]
        self._spec = ToolSpec(self.name, self._spec.description, schema)

    def check(self, args: JsonObject) -> ValidatedArgs:
        answer = self._as_json(self.value_of(args))
        return ValidatedArgs(args={"answer": answer}, source=args)

    def value_of(self, args: JsonObject) -> Any:
        """The answer as an instance of the output type."""
        if self._wrapped and "response" not in args:
            raise InvalidInput("response: Field required")
        given = args["response"] if self._wrapped else args
        try:
            value = self._adapter.validate_json(canonical(given))
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None
        self._unions.check(given, value)
        return value

    def args_for(self, value: Any) -> JsonObject:
        """The arguments that give `value` as the answer."""
        answer = self._as_json(value)
        args: JsonObject = {"response": answer} if self._wrapped else answer
        return args

    def _as_json(self, value: Any) -> Any:
        answer = self._adapter.dump_python(value, mode="json", by_alias=True, warnings=False)
        return json.loads(to_json(answer, inf_nan_mode="strings"))


def _check_supported(agent: str, output: object) -> None:
    if inspect.isroutine(output) or isinstance(output, partial):
        raise InvalidInput(
            f"{agent}: output is a function, which is not supported. {_WAY_OUT} "
            "To check or change the answer, use a Guard's `answer` method."
        )
    if isinstance(output, list | tuple | dict) or type(output).__module__ == "pydantic_ai.output":
        kind = type(output).__name__
        raise InvalidInput(f"{agent}: output is a {kind}, which is not supported. {_WAY_OUT}")
