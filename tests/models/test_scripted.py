"""The scripted model that users test their agents with."""

import json

import pytest
from pydantic_ai import Agent

from tests.models.asking import ask, result, stored, user
from turnkeep.agents.model import ModelCaller
from turnkeep.core.errors import InvalidInput, ModelBusy, ModelFailure
from turnkeep.testing import ScriptedModel, call


async def test_a_new_model_finds_its_place_from_the_conversation():
    def fresh():
        return ModelCaller(ScriptedModel(["Looking", call("lookup", tool="A1")], lambda _: "Found"))

    first = stored(await ask(fresh()))
    assert (first.text, first.calls[0].tool) == ("Looking", "lookup")
    assert json.loads(first.calls[0].args) == {"tool": "A1"}
    assert (await ask(fresh(), user("Hello"), first, result("ok"))).text == "Found"


async def test_one_model_serves_many_sessions_and_records_each_request():
    model = ScriptedModel("First", "Second")
    caller = ModelCaller(model)
    assert [(await ask(caller, user(text))).text for text in "ab"] == ["First", "First"]
    assert [messages[0].parts[0].content for messages in model.requests] == ["a", "b"]


async def test_two_scripts_in_one_session_keep_their_own_places():
    a, b = ModelCaller(ScriptedModel("a1", "a2")), ModelCaller(ScriptedModel("b1", "b2"))
    history = []
    for caller in (a, b, b, a):
        history.append(user("Next"))
        history.append(await ask(caller, *history))
    assert [reply.text for reply in history[1::2]] == ["a1", "b1", "b2", "a2"]


async def test_per_turn_starts_again_only_when_a_person_writes():
    caller = ModelCaller(ScriptedModel("First", "Second", per_turn=True))
    history = [user("Hello"), await ask(caller)]
    assert (await ask(caller, *history, user("Again"))).text == "First"
    assert (await ask(caller, *history, user("Go on", synthetic=True))).text == "Second"


async def test_running_out_of_script_is_a_clear_failure():
    caller = ModelCaller(ScriptedModel("Only", name="short"))
    history = [user("Hello"), await ask(caller), user("More")]
    with pytest.raises(ModelFailure, match=r"'short' ran out.*number 2"):
        await ask(caller, *history)


async def test_using_asks_the_function_every_time():
    async def echo(messages):
        return messages[-1].parts[-1].content

    caller = ModelCaller(ScriptedModel.using(echo))
    assert (await ask(caller, user("Hello"), await ask(caller), user("Again"))).text == "Again"


async def test_a_scripted_exception_is_raised():
    with pytest.raises(ModelBusy) as caught:
        await ask(ModelCaller(ScriptedModel(ModelBusy("Later", retry_after=2))))
    assert caught.value.retry_after == 2


async def test_raw_arguments_are_left_as_written_and_ids_differ():
    reply = await ask(ModelCaller(ScriptedModel([call.raw("t", "not json"), call("t")])))
    assert [each.args for each in reply.calls] == ["not json", "{}"]
    assert reply.calls[0].id != reply.calls[1].id


async def test_text_streams_word_by_word_and_usage_follows_length():
    caller, deltas = ModelCaller(ScriptedModel(" one two\nthree", delay=0.001)), []
    reply = await ask(caller, user("x" * 400), deltas=deltas)
    assert deltas == [" ", "one ", "two\n", "three"]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (101, 4)


@pytest.mark.parametrize("reply", [7, None, ["a", "b"], [[call("t")]], ValueError])
def test_a_wrong_script_is_refused_when_it_is_written(reply):
    with pytest.raises(InvalidInput):
        ScriptedModel(reply)


async def test_it_is_an_ordinary_pydantic_ai_model():
    assert (await Agent(ScriptedModel("Hi")).run("Hello")).output == "Hi"


async def test_usage_is_the_same_whether_or_not_the_model_met_the_start_before():
    def fresh():
        return ModelCaller(ScriptedModel.using(lambda _: "y" * 400))

    knowing, messages = fresh(), []
    for _ in range(4):
        messages.append(user("x" * 400))
        messages.append(stored(await ask(knowing, *messages)))
    cold = await ask(fresh(), *messages[:-1])
    assert messages[-1].usage.input_tokens == cold.usage.input_tokens == 701
