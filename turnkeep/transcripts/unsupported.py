"""Names well-known formats that no reader takes, so that a refusal can say what the file is."""

from turnkeep.transcripts.documents import is_message

_DEEPEST = 5


def name_of(data: object, depth: int = 0) -> str | None:
    match data:
        case {"from": str(), "value": _}:
            return "ShareGPT"
        case {"parts": [first, *_], **rest} if not rest.keys() & {"kind", "content"}:
            is_typed = isinstance(first, dict) and "type" in first
            return "the AI SDK's UI messages" if is_typed else "Gemini `contents`"
    if depth == _DEEPEST or is_message(data) or not isinstance(data, dict | list):
        return None
    children = data.values() if isinstance(data, dict) else data
    return next(filter(None, (name_of(child, depth + 1) for child in children)), None)
