"""One request to a model, streamed where it can be. Retrying is the engine's job."""

import asyncio
import copy
import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from pydantic_ai.direct import model_request
from pydantic_ai.messages import InstructionPart, ModelMessage, ModelRequest
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition, ToolDefinitionKind

from turnkeep.agents.model import failures
from turnkeep.agents.model.connections import Connections
from turnkeep.agents.model.history import History
from turnkeep.agents.model.replies import to_reply
from turnkeep.agents.model.streaming import StreamedRequest, TextFeed
from turnkeep.agents.model.traits import can_stream, is_stand_in, leaf_models, needs_cache_setting
from turnkeep.agents.model.usage import with_quick_estimate
from turnkeep.core.errors import ModelFailure
from turnkeep.core.messages import ModelReply, Prompt, ToolSpec, Usage
from turnkeep.core.text import storable
from turnkeep.telemetry import steps as telemetry

# Reasoning models can be silent for minutes. The `timeout` setting replaces this.
STALL_SECONDS = 600.0


class ModelCaller:
    """Calls one model. Reuse it between requests: it caches connections and converted messages."""

    def __init__(self, model: str | Model, settings: ModelSettings | None = None) -> None:
        self._given = model
        self._settings = settings or ModelSettings()
        self._resolve_lock = threading.Lock()
        self._resolved: _ResolvedModel | None = None

    @property
    def name(self) -> str:
        return self._given if isinstance(self._given, str) else self._given.model_name

    @property
    def window(self) -> int | None:
        """The model's context window in tokens, where it is known."""
        try:
            return self._resolve().window
        except ModelFailure:
            return None

    def check(self) -> None:
        """Raise ModelFailure for a missing key, an unknown provider or a missing package."""
        self._resolve()

    async def request(
        self,
        prompt: Prompt,
        on_text: Callable[[str], None],
        withdraw: Callable[[], Awaitable[None]] | None = None,
    ) -> ModelReply:
        """Ask once. The texts given to `on_text` since the last `withdraw` add up to the reply's.

        Raises ModelFailure or one of its subclasses, and nothing else.
        """
        resolved = self._resolved
        if resolved is None:
            # Resolving a name imports the provider's SDK, which would hold up the event loop.
            named = isinstance(self._given, str)
            resolved = await asyncio.to_thread(self._resolve) if named else self._resolve()
        names = resolved.provider, resolved.model.model_name
        return await telemetry.model_request(
            *names, prompt, on_text, partial(self._request, resolved, withdraw)
        )

    async def _request(
        self,
        resolved: "_ResolvedModel",
        withdraw: Callable[[], Awaitable[None]] | None,
        prompt: Prompt,
        on_text: Callable[[str], None],
    ) -> ModelReply:
        try:
            return await resolved.request(prompt, TextFeed(on_text, withdraw))
        except ModelFailure:
            raise
        except Exception as error:
            failure = failures.of_request(error, self.name, resolved.model)
            raise failure from failures.safe_cause(error)

    def _resolve(self) -> "_ResolvedModel":
        with self._resolve_lock:
            if self._resolved is None:
                try:
                    self._resolved = _ResolvedModel(infer_model(self._given), self._settings)
                except Exception as error:
                    raise failures.of_setup(error, self.name) from None
            return self._resolved


class _ResolvedModel:
    """A model instance with its request settings and message converter."""

    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self._streams = can_stream(model)
        self.model = model if self._streams else with_quick_estimate(model)
        self.window = min(
            filter(None, (m.context_window for m in leaf_models(model))), default=None
        )
        self.provider = leaf_models(model)[0].system
        self._history = History(model)
        self._is_stand_in = is_stand_in(model)
        self._connections = Connections(model)
        self._settings = settings.copy()
        # The setting holds for one request, so a client that the user shares is left as it is.
        if any("max_retries" not in each.unsupported_settings for each in leaf_models(model)):
            self._settings["max_retries"] = 0
        if needs_cache_setting(model):
            self._settings.setdefault("cache", True)
        timeout = settings.get("timeout") or (model.settings or {}).get("timeout")
        self._stall_seconds = timeout if isinstance(timeout, int | float) else STALL_SECONDS

    async def request(self, prompt: Prompt, text: TextFeed) -> ModelReply:
        messages = self._history.convert(prompt.messages)
        instructions = storable(prompt.instructions)
        if instructions and messages and isinstance(messages[-1], ModelRequest):
            messages[-1] = replace(messages[-1], instructions=instructions)
        if prompt.guard:
            # A copy, since the converted history is cached and a guard may change it in place.
            messages = await prompt.guard(copy.deepcopy(messages))
            instructions = _instructions_in(messages, instructions)
        parameters = _parameters(prompt, instructions)
        if not self._is_stand_in:
            await self._connections.open()
            messages = self.model.prepare_messages(messages, parameters)
        now = asyncio.get_running_loop().time
        async with asyncio.timeout(self._stall_seconds) as stall:
            streamed = StreamedRequest(text, lambda: stall.reschedule(now() + self._stall_seconds))
            if self._streams:
                response = await streamed.run(self.model, messages, self._settings, parameters)
            else:
                response = await model_request(
                    self.model,
                    messages,
                    model_settings=self._settings,
                    model_request_parameters=parameters,
                )
        reply = to_reply(response)
        text.finish(reply.text)
        if streamed.replaced.requests:
            return reply.replace(usage=streamed.replaced + (reply.usage or Usage()))
        return reply


def _instructions_in(messages: list[ModelMessage], default: str) -> str:
    given = (m.instructions for m in reversed(messages) if isinstance(m, ModelRequest))
    return next((each for each in given if each is not None), default)


def _parameters(prompt: Prompt, instructions: str) -> ModelRequestParameters:
    parameters = ModelRequestParameters(
        instruction_parts=[InstructionPart(content=instructions)] if instructions else [],
        function_tools=[_definition(tool, "function") for tool in prompt.tools],
        native_tools=list(prompt.native_tools),
    )
    if prompt.output and (native := prompt.native_output):
        parameters.output_mode, parameters.prompted_output_template = "native", native.template
        parameters.output_object = OutputObjectDefinition(
            prompt.output.schema, native.name, native.description, native.strict
        )
    elif prompt.output:
        parameters.output_mode, parameters.allow_text_output = "tool", False
        parameters.output_tools = [_definition(prompt.output, "output")]
    return parameters


def _definition(tool: ToolSpec, kind: ToolDefinitionKind) -> ToolDefinition:
    return ToolDefinition(
        name=tool.name,
        description=tool.description or None,
        parameters_json_schema=tool.schema,
        kind=kind,
    )
