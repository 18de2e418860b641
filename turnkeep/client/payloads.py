"""How values travel through Temporal: as plain JSON that any SDK reads, sealed if there are keys."""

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

from turnkeep.store.sealing import Sealer

_SEALED = b"binary/turnkeep-sealed"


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


class SealingCodec(PayloadCodec):
    def __init__(self, sealer: Sealer) -> None:
        self._sealer = sealer

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        if not self._sealer.on:
            return list(payloads)
        return [
            Payload(metadata={"encoding": _SEALED}, data=self._sealer.seal(p.SerializeToString()))
            for p in payloads
        ]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            Payload.FromString(self._sealer.open(p.data))
            if p.metadata.get("encoding") == _SEALED
            else p
            for p in payloads
        ]


def data_converter(sealer: Sealer) -> DataConverter:
    failures = (
        DefaultFailureConverterWithEncodedAttributes if sealer.on else DefaultFailureConverter
    )
    return DataConverter(
        payload_converter_class=_Converter,
        # Even with no keys: the SDK drops a signal that it cannot parse, such as a sealed decision,
        # whereas a codec's error leaves the task for a worker that has the key.
        payload_codec=SealingCodec(sealer),
        failure_converter_class=failures,
    )
