"""Rewrites stored values under the first key, so that an older key can be retired.

Each value is replaced only if it is still as it was read, so turns may run meanwhile. Streams
cannot be edited; they expire.
"""

from turnkeep.core.errors import InvalidInput, Unavailable
from turnkeep.store.chains import REF_CHARS
from turnkeep.store.database import Database
from turnkeep.store.encryption import Damaged, MissingKey, is_content
from turnkeep.store.script import Script, equals

_HASHES = (
    ":meta",
    ":turns",
    ":asks",
    ":journal",
    ":waits",
    ":notifications",
    ":secrets",
    ":schedules",
    ":passes",
    ":budgets",
    ":deleted",
)
_PAGE = 16


async def reseal(db: Database) -> int:
    """Returns how many values were plain or under another key."""
    if not db.cipher.enabled:
        raise InvalidInput("There is no key to encrypt with. Set TURNKEEP_ENCRYPTION_KEYS.")
    count, unreadable = 0, None
    async for key in db.scan():
        if key.startswith(db.keys.shared) and key != db.keys.budgets:
            continue
        try:
            if key.endswith(":chain"):
                count += await _chain(db, key)
            elif key.endswith(_HASHES):
                count += await _hash(db, key)
        except (MissingKey, Damaged) as error:
            unreadable = error
    if unreadable:
        raise Unavailable(f"Some sessions were passed over, and the rest resealed. {unreadable}")
    return count


def _reencrypted(db: Database, value: bytes) -> bytes | None:
    if not is_content(value) or db.cipher.is_current(value):
        return None
    return db.cipher.encrypt(db.cipher.decrypt(value))


async def _hash(db: Database, key: str) -> int:
    script, count = Script(), 0
    for name, value in (await db.read("HGETALL", key)).items():
        if fresh := _reencrypted(db, value):
            count += 1
            with script.when(equals(value, "HGET", key, name)):
                script.do("HSET", key, name, fresh)
    await db.run(script)
    return count


async def _chain(db: Database, key: str) -> int:
    start = count = 0
    while values := await db.read("LRANGE", key, start, start + _PAGE - 1):
        script = Script()
        for position, value in enumerate(values, start):
            if fresh := _reencrypted(db, value[REF_CHARS:]):
                count += 1
                with script.when(equals(value, "LINDEX", key, position)):
                    script.do("LSET", key, position, value[:REF_CHARS] + fresh)
        await db.run(script)
        start += _PAGE
    return count
