"""What a tool says that a call will do, and what is kept of it."""

from turnkeep.core.asks.models import AskKind, Policy, PreviewKind
from turnkeep.core.limits import SHOWN_PREVIEW_CHARS
from turnkeep.core.text import storable
from turnkeep.core.wire import Wire, digest


class Preview(Wire):
    text: str
    """For people: cut to size, and with no secrets."""
    kind: PreviewKind
    digest: str
    """A hash of the uncut, unmasked preview. All failed previews have the same one."""

    @classmethod
    def of(cls, kind: PreviewKind, whole: str, shown: str) -> "Preview":
        if (more := len(shown) - SHOWN_PREVIEW_CHARS) > 0:
            shown = f"{shown[:SHOWN_PREVIEW_CHARS]}\n[{more:,} more characters are not shown]"
        return cls(text=storable(shown), kind=kind, digest=digest(kind, whole))

    @classmethod
    def failed(cls, why: str) -> "Preview":
        return cls.of("failed", "", f"The preview failed: {why}")


def differ(one: Preview | None, other: Preview | None) -> bool:
    return (one and one.digest) != (other and other.digest)


def has_failed(preview: Preview | None) -> bool:
    return preview is not None and preview.kind == "failed"


class PreviewChange(Wire):
    """A call was stopped, since its preview was not the one that a person let it through on."""

    before: Preview | None = None
    kind: AskKind
    """The kind of ask to open again."""
    policy: Policy | None = None
    """The policy that it was approved under. It is used if the code no longer demands one."""
    count: int = 1
    """How often this has happened to the call."""
