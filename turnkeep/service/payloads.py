"""How values travel through Temporal: as plain JSON that any SDK reads, encrypted if there are keys."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_json
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    BinaryNullPayloadConverter,
    BinaryPlainPayloadConverter,
    CompositePayloadConverter,
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
    EncodingPayloadConverter,
    PayloadCodec,
)

from turnkeep.store import Cipher

_ENCRYPTED = b"binary/turnkeep-sealed"


class _Json(EncodingPayloadConverter):
    @property
    def encoding(self) -> str:
        return "json/plain"

    def to_payload(self, value: Any) -> Payload:
        return Payload(metadata={"encoding": b"json/plain"}, data=to_json(value, exclude_none=True))

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        if isinstance(type_hint, type) and issubclass(type_hint, BaseModel):
            return type_hint.model_validate_json(payload.data)
        if getattr(type_hint, "__origin__", None) is list:
            hint: Any = type_hint
            return TypeAdapter(hint).validate_json(payload.data)
        return json.loads(payload.data)


class _Converter(CompositePayloadConverter):
    def __init__(self) -> None:
        super().__init__(BinaryNullPayloadConverter(), BinaryPlainPayloadConverter(), _Json())


class EncryptionCodec(PayloadCodec):
    def __init__(self, cipher: Cipher) -> None:
        self._cipher = cipher

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        if not self._cipher.enabled:
            return list(payloads)
        # A null holds nothing, and a schedule's next firing must read it after the key is retired.
        return [
            p
            if p.metadata.get("encoding") == b"binary/null"
            else Payload(
                metadata={"encoding": _ENCRYPTED}, data=self._cipher.encrypt(p.SerializeToString())
            )
            for p in payloads
        ]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            Payload.FromString(self._cipher.decrypt(p.data))
            if p.metadata.get("encoding") == _ENCRYPTED
            else p
            for p in payloads
        ]


def data_converter(cipher: Cipher) -> DataConverter:
    failures = (
        DefaultFailureConverterWithEncodedAttributes if cipher.enabled else DefaultFailureConverter
    )
    return DataConverter(
        payload_converter_class=_Converter,
        # Set even with no keys. The SDK drops a signal that it cannot parse, such as an encrypted
        # decision, whereas a codec's error leaves the task for a worker that has the key.
        payload_codec=EncryptionCodec(cipher),
        failure_converter_class=failures,
    )
