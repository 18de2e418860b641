"""Turns libraries' message objects into plain values, without importing those libraries."""

import sys

from pydantic import BaseModel


def plain(value: object) -> object:
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):  # LangGraph's snapshot
        return plain(value._asdict())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, BaseModel):  # LangChain's, OpenAI's and Anthropic's
        return value.model_dump()
    module = sys.modules.get("pydantic_ai.messages")
    if module and isinstance(value, module.ModelRequest | module.ModelResponse):
        return module.ModelMessagesTypeAdapter.dump_python([value], mode="json", fallback=str)[0]
    return value
