"""Applies a redaction of text to every text in a JSON value or a transcript's entry."""

import base64
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from turnkeep.git.checkpoints.secrets import names
from turnkeep.git.checkpoints.secrets.withheld import NOTE, WithheldFiles

REDACTED = "REDACTED"

# Fields that a model provider must get back unchanged, and those that the format needs to be read.
_KEPT = re.compile(
    r"(?:.*_)?(?:id|signature)|encrypted_content|parent|(?:part_)?kind|status|finish"
    r"|started_at|ended_at|timestamp"
)


@dataclass
class Walker:
    text: Callable[[str, str], str]
    """Redacts a text, given the name that it stands under."""
    withheld: WithheldFiles

    def value(self, value: Any, name: str = "") -> Any:
        """A redacted copy of a JSON value. `name` is its key, which can mark it as a secret."""
        if isinstance(value, dict):
            label = value.get("name") or value.get("Name") or value.get("key") or value.get("Key")
            paired = dict.fromkeys(("value", "Value"), label) if isinstance(label, str) else {}
            return {
                self.text(key, ""): self.value(item, str(paired.get(key, key)))
                for key, item in value.items()
            }
        if isinstance(value, list):
            # In a command's list of words, an option names the word after it.
            return [
                self.value(
                    item, str(before) if _is_option(before) and not _is_option(item) else name
                )
                for before, item in zip([None, *value], value, strict=False)
            ]
        if type(value) is int and value > 999 and names.strength(name) is names.Strength.STRONG:
            return value if self.text(str(value), name) == str(value) else REDACTED
        if not isinstance(value, str):
            return value
        if value.lstrip()[:1] in ("{", "[", '"'):
            with suppress(ValueError, RecursionError):
                inner = json.loads(value, object_pairs_hook=_without_repeats)
                clean = self.value(inner, name)
                return value if clean == inner else json.dumps(clean)
        return self.text(value, name)

    def fields(self, fields: dict[str, Any], place: str = "entry") -> dict[str, Any]:
        """Redact an entry's fields. The format's ids and signatures are kept, but none in arguments."""
        clean: dict[str, Any] = {}
        for key, item in fields.items():
            is_usage = (place, key) == ("body", "usage")
            if is_usage or (isinstance(item, str) and _KEPT.fullmatch(key)):
                clean[key] = item
            elif isinstance(item, dict) and key in ("body", "provider", "provider_details"):
                clean[key] = self.fields(item, key)
            elif isinstance(item, list) and (place, key) == ("body", "parts"):
                clean[key] = [self.fields(part, key) for part in item]
            elif isinstance(item, list) and (place, key) == ("body", "attachments"):
                clean[key] = [self._attachment(each) for each in item]
            else:
                clean[self.text(key, "") if place == "provider_details" else key] = self.value(item)
        return clean

    def _attachment(self, file: dict[str, Any]) -> dict[str, Any]:
        """Redact a text attachment. Other files cannot be scanned, so a note replaces them."""
        clean = {key: self.value(item) for key, item in file.items() if key != "data"}
        text = None
        with suppress(UnicodeDecodeError):
            text = base64.b64decode(file["data"]).decode()
        if text is None or "\0" in text or file["media_type"] == "application/pdf":
            text = f"{REDACTED}: a file of type {clean['media_type']}"
            clean["media_type"] = "text/plain"
        text = self.value(text)
        if self.withheld.matches(file.get("name") or ""):
            text = NOTE
        return {"data": base64.b64encode(text.encode()).decode(), **clean}


def _is_option(word: Any) -> bool:
    return isinstance(word, str) and word.startswith("--") and "=" not in word


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a repeated key would hide a value")
    return found
