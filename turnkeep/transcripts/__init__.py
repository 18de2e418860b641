"""Conversations in other programs' formats. Each format is one module, listed in `formats`."""

from turnkeep.transcripts.formats import write

__all__ = ["write"]
