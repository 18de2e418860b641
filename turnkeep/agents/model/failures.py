"""Maps a model's errors to ModelFailure and its subclasses, with API keys redacted."""

import os
import re

import httpx2
from pydantic_ai import exceptions as ai
from pydantic_ai.models import Model

from turnkeep.agents.model.traits import leaf_models
from turnkeep.core.errors import ContextOverflow, ModelBusy, ModelFailure, RequestRefused
from turnkeep.core.text import clip, storable

_DETAIL_LENGTH = 300
_SHORTEST_SECRET = 8  # shorter ones are placeholders; redacting them would garble the text
_SECRET_VARIABLE = re.compile(r"(API_KEY|_TOKEN|SECRET\w*)$")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)")
# OpenAI-compatible servers have no error code for an overflow, so match the message.
_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|(prompt|input) (is )?too long|input token count"
    r"|(input|prompt) length|too many (input )?tokens|maximum model length|model token limit",
    re.IGNORECASE,
)
_ROLES = re.compile(r"roles? must alternate|unexpected role|expected last role", re.IGNORECASE)
_FILTER = re.compile(
    r"content[ _-]?(filter|management|policy|exists risk)|moderation|flagged|usage polic"
    r"|inappropriate content|data_?inspection",
    re.IGNORECASE,
)
_NO_MEDIA = re.compile(
    r"support (image|file|pdf) input|(image|multimodal)( input)? (is )?not supported"
    r"|failed to (load|decode|process) image|unsupported (binary|image|document)",
    re.IGNORECASE,
)
# pydantic-ai raises a plain UserError for these, with advice for its own agents after them.
_NO_NATIVE_TOOL = re.compile(r"(Native tool|\w+Tool is).*? not supported.*?(?=\.(?: |$)|$)")
_FRACTION = re.compile(r"[0-9]{1,9}\.[0-9]+")
_NETWORK = (ai.ModelConnectionError, ConnectionError, httpx2.TransportError)
_TIMEOUTS = (ai.ModelTimeoutError, ai.ModelRequestTimeout, TimeoutError, httpx2.TimeoutException)


def of_setup(error: Exception, name: str) -> ModelFailure:
    """Why the model called `name` could not be built."""
    text = str(error)
    if isinstance(error, ImportError):
        extra = re.search(r"pydantic-ai-slim\[([\w,-]+)\]", text)
        if extra:
            return ModelFailure(
                f"Model {name!r} needs a package that is not installed. "
                f'Run: pip install "pydantic-ai-slim[{extra[1]}]"'
            )
    if variable := re.search(r"`([A-Z][A-Z0-9_]+)`(?: or `\w+`)* environment variable", text):
        lacks = "has no API key" if _SECRET_VARIABLE.search(variable[1]) else "lacks a setting"
        return ModelFailure(f"Model {name!r} {lacks}. Set {variable[1]} where the worker runs.")
    if text.startswith(("Unknown model", "Unknown provider")):
        guess = re.search(r" Did you mean .*", text)
        return ModelFailure(
            f"Model {name!r} names no known provider. Write it as provider:model, "
            f"such as 'openai:gpt-6.1-sol'.{guess[0] if guess else ''}"
        )
    return ModelFailure(
        f"Model {name!r} cannot be set up: {_detail(error, [])}. Check its provider's settings."
    )


def of_request(error: Exception, name: str, model: Model) -> ModelFailure:
    """Why a request to `model`, which the user calls `name`, failed."""
    if isinstance(error, ModelFailure):
        return error
    if isinstance(error, ExceptionGroup):
        # Every fallback failed. One that may recover makes another try worthwhile.
        each = [of_request(inner, name, model) for inner in error.exceptions]
        return max(each, key=_hope)
    who, detail = f"Model {name!r}", _detail(error, leaf_models(model))
    if isinstance(error, _TIMEOUTS):
        return ModelBusy(
            f"{who} did not answer in time. Try again, or raise the model's `timeout` setting.",
            _retry_after(error),
        )
    if isinstance(error, _NETWORK):
        return ModelBusy(
            f"{who} lost or could not make its connection: {detail}. "
            "Try again, or check the network and the base URL."
        )
    # Asking again with less of the history would not help these two.
    if isinstance(error, ai.ModelFeatureUnsupportedError) and error.feature == "native_output":
        return ModelFailure(
            f"{who} has no native structured output. "
            "Give output= the type without NativeOutput, or choose another model."
        )
    if isinstance(error, ai.UserError) and (lacks := _NO_NATIVE_TOOL.match(detail)):
        return ModelFailure(
            f"{who} cannot take the agent's tools: {lacks[0]}. Remove that, or choose another model."
        )
    if isinstance(error, ai.ContentFilterError):
        return RequestRefused(f"{who} filtered the request: {detail}. Reword it.", "filter")
    if isinstance(error, ai.ModelAPIError):
        return _of_provider(error, who, detail, model)
    # pydantic-ai will not send a file that it knows the model cannot read.
    is_refusal = isinstance(error, ai.UserError) or _NO_MEDIA.search(detail)
    kind = RequestRefused if is_refusal else ModelFailure
    return kind(f"{who} raised {type(error).__name__}: {detail}. Check the model's code.")


def _hope(failure: ModelFailure) -> list[bool]:
    return [isinstance(failure, kind) for kind in (ModelBusy, ContextOverflow, RequestRefused)]


def safe_cause(error: Exception) -> Exception | None:
    """`error` if its traceback helps the user. A provider's own errors can quote the key."""
    return None if isinstance(error, (ai.ModelAPIError, ExceptionGroup, *_NETWORK)) else error


def _of_provider(error: ai.ModelAPIError, who: str, detail: str, model: Model) -> ModelFailure:
    status: int | None = getattr(error, "status_code", None)
    code = f" (HTTP {status})" if status and not error.in_stream else ""
    if isinstance(error, ai.ModelQuotaExceededError) or status == 402:
        return ModelFailure(
            f"{who} has no quota left{code}: {detail}. Check the account's plan and billing."
        )
    # Gateways and local servers report these under a status that means something else.
    refusal = f"{who} refused the request{code}: {detail}."
    if status in (400, 403, 422, 451) and _FILTER.search(detail):
        return RequestRefused(f"{refusal} Reword the message.", "filter")
    if status in (400, 422, 500) and _ROLES.search(detail):
        return RequestRefused(f"{refusal} Check the server's chat template.", "roles")
    if status in (404, 500) and _NO_MEDIA.search(detail):
        return RequestRefused(f"{refusal} Use a model that reads such files.")
    if isinstance(error, ai.ModelAuthenticationError) or status in (401, 403):
        # Providers quote part of a refused key, so their message is left out.
        return ModelFailure(
            f"{who} refused the API key{code}. "
            f"Check {_key_source(model)}, and that the key may use this model."
        )
    if (
        isinstance(error, ai.ModelContextWindowExceededError)
        or status == 413
        or (status in (400, 422, 500) and _OVERFLOW.search(detail))
    ):
        return ContextOverflow(
            f"{who} cannot fit the conversation in its context window: {detail}. "
            "Start a new session, or use a model with a larger window."
        )
    if isinstance(error, ai.ModelNotFoundError) or status == 404:
        return ModelFailure(
            f"{who} was not found{code}: {detail}. Check its name and the base URL; "
            "a server that has only chat completions needs 'openai-chat:', not 'openai:'."
        )
    refused = status is not None and 300 <= status < 500 and status not in (408, 409, 429)
    if refused or isinstance(error, ai.ModelRequestRejectedError):
        return RequestRefused(f"{refusal} Check the agent's tools and settings.")
    state = "is rate limited" if status == 429 else "is unavailable"
    return ModelBusy(f"{who} {state}{code}: {detail}. Try again later.", _retry_after(error))


def _retry_after(error: Exception) -> float | None:
    seconds: float | None = getattr(error, "retry_after", None)
    header = (getattr(error, "headers", None) or {}).get("retry-after", "")
    # pydantic-ai reads only whole seconds, as HTTP has them, but some servers send fractions.
    return float(header) if seconds is None and _FRACTION.fullmatch(header) else seconds


def _key_source(model: Model) -> str:
    variables = [
        each.provider.credential_env_vars[0]
        for each in leaf_models(model)
        if each.provider and each.provider.credential_env_vars
    ]
    return " or ".join([*dict.fromkeys(variables), "the key given to the provider"])


def _detail(error: Exception, models: list[Model]) -> str:
    """The error's message, clipped, on one line and with secrets redacted."""
    body = getattr(error, "body", None)
    if isinstance(body, dict):
        body = body.get("error", body)
    if isinstance(body, dict):
        body = body.get("message")
    text = body if isinstance(body, str) and body else str(error) or type(error).__name__
    for secret in _secrets(models):
        text = text.replace(secret, "[hidden]")
    text = _URL_CREDENTIALS.sub("[hidden]", text)
    return clip(storable(" ".join(text.split())), _DETAIL_LENGTH).rstrip(".")


def _secrets(models: list[Model]) -> list[str]:
    found: list[object] = [v for name, v in os.environ.items() if _SECRET_VARIABLE.search(name)]
    for model in models:
        client = model.provider.client if model.provider else None
        # Google's client has no public way to its key. Without this one, the variables remain.
        client = getattr(client, "_api_client", client)
        found += [getattr(client, name, None) for name in ("api_key", "auth_token")]
    secrets = [each.strip() for each in found if isinstance(each, str)]
    return [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]
