"""Conversations in other programs' formats. Each format is one module, listed in `formats`."""

from turnkeep.transcripts.formats import read_file, read_messages, write
from turnkeep.transcripts.transcript import Transcript

__all__ = ["Transcript", "read_file", "read_messages", "write"]
