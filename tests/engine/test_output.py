"""`turn.output(Type)`."""

import asyncio
import copy
import json
import pickle
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import (
    AliasChoices,
    AliasGenerator,
    AliasPath,
    BaseModel,
    Field,
    Json,
    RootModel,
    computed_field,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from turnkeep import Agent, InvalidInput, TurnFailed, TurnState, tool
from turnkeep.agents.output import FinalResult
from turnkeep.client.answers import AnswerReader
from turnkeep.testing import ScriptedModel, call


class Size(Enum):
    BIG = "big"


class Strict(BaseModel, strict=True):
    price: Decimal
    day: date
    at: datetime
    took: timedelta
    id: UUID
    size: Size
    pair: tuple[int, str]
    by_number: dict[int, set[str]]


STRICT = {
    "price": "0.10",
    "day": "2026-02-28",
    "at": "2026-02-28T10:00:00+02:00",
    "took": "PT5S",
    "id": str(UUID(int=1)),
    "size": "big",
    "pair": [1, "a"],
    "by_number": {"1": ["a"]},
}


class Unbounded(BaseModel, strict=True):
    most: float = float("inf")


class Aliased(BaseModel, extra="forbid"):
    both: int = Field(0, alias="Both")
    read: int = Field(0, validation_alias="Read")
    written: int = Field(0, serialization_alias="Written")
    deep: int = Field(0, validation_alias=AliasPath("a", 0))
    either: int = Field(0, validation_alias=AliasChoices("x", "y"), serialization_alias="z")


class Camel(BaseModel, alias_generator=AliasGenerator(serialization_alias=to_camel)):
    pass


class Cat(Camel):
    pet_type: Literal["cat"]
    lives_left: int = 9
    kittens: "list[Cat]" = []


class Dog(Camel):
    pet_type: Literal["dog"]


class Computed(BaseModel, extra="forbid"):
    type: int
    default: Annotated[int, Field(serialization_alias="Default")] = 0
    metadata: dict[str, str] = {"type": "json"}
    inner: Json[list[int]]

    @computed_field
    def twice(self) -> int:
        return self.type * 2


class Open(BaseModel, extra="allow"):
    @computed_field
    def one(self) -> int:
        return 1


@dataclass
class Line:
    price: Annotated[Decimal, Field(strict=True, serialization_alias="Price")]


class Row(TypedDict):
    day: Annotated[date, Field(strict=True, serialization_alias="Day")]


CAT = {"pet_type": "cat", "lives_left": 2, "kittens": [{"pet_type": "cat", "lives_left": 3}]}
ALIASED = {"Both": 1, "Read": 2, "written": 3, "a": [4], "y": 5}
ANSWERS = [
    (Strict, STRICT),
    (Unbounded, {}),
    (Aliased, ALIASED),
    (dict[str, list[Aliased]], {"k": [ALIASED]}),
    (Cat | Dog, CAT),
    (Annotated[Cat | Dog, Field(discriminator="pet_type")], CAT),
    (Computed, {"type": 1, "default": 2, "inner": "[1]"}),
    (list[Line], [{"price": "1.10"}]),
    (Row, {"day": "2026-02-28"}),
    (RootModel[list[date]], ["2026-02-28"]),
    (Line | None, None),
    (Literal["yes", "no"], "no"),
    (bool, False),
    (float, "-Infinity"),
]


def ended_with(output):
    state = TurnState(id="t", session="s", output=output, created_at=datetime.now(UTC))
    return TurnState.model_validate_json(state.encode())


@pytest.mark.parametrize(("type_", "given"), ANSWERS, ids=lambda each: str(each)[:30])
def test_an_answer_is_read_back_as_the_value_that_was_validated(type_, given):
    final = FinalResult("a", type_)
    stored = final.check({"response": given} if final._wrapped else given).args["answer"]
    validated = final._adapter.validate_json(json.dumps(given))
    assert repr(AnswerReader(type_).read(ended_with(stored))) == repr(validated)


def test_reading_an_answer_leaves_the_users_model_as_it_was():
    before = repr(Cat.__pydantic_core_schema__)
    assert AnswerReader(Cat).read(ended_with({"petType": "cat", "livesLeft": 1})).lives_left == 1
    assert repr(Cat.__pydantic_core_schema__) == before


def test_a_model_with_computed_fields_keeps_its_extra_ones():
    assert AnswerReader(Open).read(ended_with({"one": 1, "more": 2})).more == 2


def test_an_empty_reply_is_empty_text():
    assert AnswerReader(str).read(ended_with(None)) == ""


@pytest.mark.parametrize(
    ("type_", "output", "error"),
    [
        (Line, {"Price": "a secret"}, "does not fit Line: Price: Input should be a valid decimal"),
        (Line, "a secret", "It is text: read it as str"),
        (str, {"Price": "a secret"}, "does not fit str"),
        (Line, None, "does not fit Line"),
        (asyncio.Lock, 1, "cannot be read as Lock"),
        (5, 1, "cannot be read as 5"),
        (list["Missing"], [], "cannot be read as list"),  # noqa: F821
    ],
)
def test_a_type_that_does_not_fit_is_named_without_the_answer(type_, output, error):
    with pytest.raises(InvalidInput, match=error) as raised:
        AnswerReader(type_).read(ended_with(output))
    assert "secret" not in str(raised.value)


@tool(approval=True)
def pay() -> str:
    return "paid"


async def test_output_waits_past_asks_and_follows_a_message_into_the_turn_that_it_joined(tk, serve):
    def respond(messages):
        said = [p.content for m in messages for p in m.parts if p.part_kind == "user-prompt"]
        return call("final_result", **STRICT) if "last" in said else call("pay")

    await serve(Agent("a", model=ScriptedModel.using(respond), tools=[pay], output=Strict))

    async def approve(turn):
        await tk.inbox.approve((await turn.wait(60)).asks[0].id, by="ana")

    async def steered(session):
        first = await tk.session(session).send("first")
        await first.wait(60)
        second = await tk.session(session).send("second", if_busy="steer")
        await approve(first)
        assert (await second.result(60)).merged_into == first.id
        return first, second

    first, second = await steered("answered")
    await first.wait(60)
    with pytest.raises(TimeoutError, match=f"{first.id} is still waiting after 0.05 s"):
        await second.output(Strict, timeout=0.05)
    waiting = asyncio.create_task(second.output(Strict))
    await tk.session("answered").send("last", if_busy="steer")
    await approve(first)
    assert await waiting == await first.output(Strict, timedelta(seconds=60))
    assert (await waiting).price == Decimal("0.10")

    first, second = await steered("cancelled")
    await first.cancel(by="ana", reason="No need.")
    for turn in first, second:
        with pytest.raises(TurnFailed, match=r"was cancelled .*No need") as raised:
            await turn.output(Strict, 60)
        assert (raised.value.state.id, raised.value.error_code) == (first.id, "cancelled")


async def test_a_failed_turn_raises_an_error_that_can_cross_processes(tk, serve):
    await serve(Agent("a", model=ScriptedModel(ValueError("No such model."))))
    turn = await tk.session("s").send("a secret")
    with pytest.raises(TurnFailed, match=r"failed \(model_failure\).*No such model") as raised:
        await turn.output(str, 60)
    state = await turn.result()
    for error in pickle.loads(pickle.dumps(raised.value)), copy.deepcopy(raised.value):
        assert (error.state, error.error, error.error_code) == (state, state.error, "model_failure")
        assert str(error) == str(raised.value)
        assert "secret" not in repr(error)
