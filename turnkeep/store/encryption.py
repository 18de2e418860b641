"""Optional encryption at rest, for Redis values and Temporal payloads alike."""

import base64
import binascii
import hashlib
import os
from collections.abc import Sequence

from turnkeep.core.errors import InvalidInput, StoreBehind, Unavailable

# Plain values are JSON or protobuf, and neither starts with a zero byte.
_ENCRYPTED = b"\x00\x01"
_KEY_ID = slice(2, 6)
_NONCE = slice(6, 18)


class MissingKey(Unavailable):
    def __init__(self, key_id: str) -> None:
        super().__init__(
            f"This data is encrypted with a key (id {key_id}) that is not in "
            "TURNKEEP_ENCRYPTION_KEYS. Add the key."
        )
        self.key_id = key_id


class Damaged(StoreBehind):
    """A value fails its key's check."""


def is_content(value: bytes) -> bool:
    """Tells a Redis value that is encrypted, or would be, from a counter or a reference."""
    return value.startswith((_ENCRYPTED, b"{", b'"'))


class Cipher:
    """AES-256-GCM. The first key encrypts; any decrypts; what was stored plain stays readable."""

    def __init__(self, keys: Sequence[str] = ()) -> None:
        self._ciphers = {}
        for position, text in enumerate(keys, 1):
            try:
                from cryptography.hazmat.primitives.ciphers.aead import AESGCM
            except ImportError:
                raise InvalidInput(
                    'Encryption needs an extra. In turnkeep\'s folder: pip install ".[encryption]"'
                ) from None
            key = _decode(text, position)
            self._ciphers[hashlib.sha256(key).digest()[:4]] = AESGCM(key)

    @property
    def enabled(self) -> bool:
        return bool(self._ciphers)

    @property
    def key_id(self) -> str:
        """The id of the key that encrypts. Empty if there is none."""
        return next(iter(self._ciphers), b"").hex()

    def encrypt(self, data: bytes) -> bytes:
        if not self._ciphers:
            return data
        key_id, cipher = next(iter(self._ciphers.items()))
        nonce = os.urandom(12)
        return _ENCRYPTED + key_id + nonce + cipher.encrypt(nonce, data, None)

    def is_current(self, data: bytes) -> bool:
        """Whether the first key encrypted it."""
        return data.startswith(_ENCRYPTED) and data[_KEY_ID] == next(iter(self._ciphers), None)

    def decrypt(self, data: bytes) -> bytes:
        if not data.startswith(_ENCRYPTED):
            return data
        if not (cipher := self._ciphers.get(data[_KEY_ID])):
            raise MissingKey(data[_KEY_ID].hex())
        from cryptography.exceptions import InvalidTag

        try:
            return cipher.decrypt(data[_NONCE], data[_NONCE.stop :], None)
        except InvalidTag:
            raise Damaged("Encrypted data is damaged. Restore it from a backup.") from None


def _decode(text: str, position: int) -> bytes:
    try:
        key = base64.b64decode(text, altchars=b"-_", validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if len(key) != 32:
        raise InvalidInput(
            f"Key {position} of TURNKEEP_ENCRYPTION_KEYS is not 32 bytes in base64. "
            "Make one with: openssl rand -base64 32"
        )
    return key
