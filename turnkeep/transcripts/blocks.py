"""Content as a list of typed blocks, which several formats share."""

import re
from collections.abc import Sequence

from turnkeep.core.attachments import Attachment
from turnkeep.core.messages import ToolResult
from turnkeep.core.wire import JsonObject
from turnkeep.transcripts.transcript import Builder

TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_MEDIA = ("image", "image_url", "input_image", "file", "input_file", "document", "audio", "video")
_DATA_URL = re.compile(r"data:([^,]+);base64,(.+)")


def as_list(content: object) -> list[object]:
    return content if isinstance(content, list) else [] if content is None else [content]


def parse(content: object, into: Builder) -> list[JsonObject]:
    """Blocks that each have a `type`, which is `text` for every spelling of text."""
    blocks = []
    for given in as_list(content):
        block = {"text": given} if isinstance(given, str) else given
        if not isinstance(block, dict) or not isinstance(kind := block.get("type", "text"), str):
            raise into.error(f"has the content {given!r:.60}. Give text, or a list of blocks.")
        is_text_file = "text" in block and (
            kind == "text-plain" or block.get("source_type") == "text"
        )
        if key := TEXT_KEYS.get("text" if is_text_file else kind):
            into.unread(block, [key])
            block = {"type": "text", "text": into.text(block, key)}
        elif "text" in block and kind != "reasoning":
            raise into.error(f'has text in a block of type {kind!r:.60}. Use "text".')
        blocks.append(block)
    return blocks


def text(blocks: Sequence[JsonObject], into: Builder) -> str:
    return "\n".join(
        block["text"] if block["type"] == "text" else into.left_out(block["type"])
        for block in blocks
    )


def output(content: object, into: Builder) -> str:
    """The text of a tool's result, which is text, blocks, or the value that the tool returned."""
    kinds = [each.get("type") for each in as_list(content) if isinstance(each, dict)]
    if (
        content is None
        or isinstance(content, str)
        or any(k in (*TEXT_KEYS, *_MEDIA) for k in kinds)
    ):
        return text(parse(content, into), into)
    return into.json(content)


def read_user(content: object, into: Builder, *, synthetic: bool = False) -> None:
    """Read a user's message, and the results that Anthropic puts in one."""
    blocks = parse(content, into)
    files, others = [], []
    for block in blocks:
        if block["type"] == "tool_result":
            into.unread(block, ["content"])
            said = text(parse(block.get("content"), into), into)
            result = ToolResult(
                text=said, status="error" if block.get("is_error") is True else "ok"
            )
            into.result(result, into.text(block, "tool_use_id"))
        elif file := attachment(block):
            files.append(file)
        else:
            others.append(block)
    if others or files or not blocks:
        into.user(text(others, into), files=files, synthetic=synthetic)


def attachment(block: object) -> Attachment | None:
    """The file whose bytes are in a block. A URL is never fetched."""
    if not isinstance(block, dict) or block.get("type") not in _MEDIA:
        return None
    name = block.get("filename")
    match block:
        case {"file": {"file_data": str(url), **rest}}:
            name = rest.get("filename")
        case {"image_url": {"url": str(url)} | str(url)} | {"file_data": str(url)}:
            pass
        case (
            {"source": {"type": "base64", "media_type": kind, "data": data}}
            | {"mime_type": kind, "base64": data}
            | {"source_type": "base64", "mime_type": kind, "data": data}
        ):
            url = f"data:{kind};base64,{data}"
        case _:
            return None
    if not (found := _DATA_URL.fullmatch(url)):
        return None
    try:
        file = Attachment.model_validate({"media_type": found[1], "data": found[2], "name": name})
    except ValueError:
        return None
    return file if file.kind else None


def thinking(block: JsonObject, into: Builder) -> list[JsonObject]:
    """The readable text of OpenAI's or LangChain's reasoning, as parts of a reply."""
    keys = ("reasoning", "text", "summary", "content")
    into.unread(block, [*keys, "encrypted_content"])
    texts = [
        into.text(each, "text") if isinstance(each, dict) else str(each)
        for key in keys
        for each in as_list(block.get(key))
    ]
    said = "\n\n".join(filter(None, texts))
    return [{"part_kind": "thinking", "content": said}] if said else []


def call(call_id: str, tool: str, args: str | JsonObject) -> JsonObject:
    return {"part_kind": "tool-call", "tool_name": tool, "tool_call_id": call_id, "args": args}
