"""The markers that tell the outbox which rows to send. A script writes one with the change itself."""

import secrets

from turnkeep.store.database import Database
from turnkeep.store.keys import SessionKeys
from turnkeep.store.script import Script

ASK = "ask"
"""Stands where a turn's marker has its session's hash."""


def mark_turn(db: Database, script: Script, keys: SessionKeys, turn: str) -> None:
    _mark(db, script, keys, f"{keys.hashed}:{turn}")


def mark_ask(db: Database, script: Script, keys: SessionKeys, ask: str) -> None:
    _mark(db, script, keys, f"{ASK}:{ask}")


def _mark(db: Database, script: Script, keys: SessionKeys, marker: str) -> None:
    if db.marks_rows:
        # A new value each time, so that the outbox leaves a marker that was set again meanwhile.
        script.do("HSET", keys.unsent, marker, secrets.token_hex(6))
