"""Imports and exports conversations. Each format is one module, listed in `formats`."""

from turnkeep.transcripts.formats import NAMES, READABLE, export, read_file, read_messages, write
from turnkeep.transcripts.transcript import Loaded, Transcript

__all__ = [
    "NAMES",
    "READABLE",
    "Loaded",
    "Transcript",
    "export",
    "read_file",
    "read_messages",
    "write",
]
