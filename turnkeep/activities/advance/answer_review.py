"""Finds the answer in a model's reply, validates it, and has the answer guards check it."""

import dataclasses
import json
from itertools import takewhile
from typing import Any

from turnkeep.activities.guards import Guards, SentBack
from turnkeep.activities.tools.validation import check_args
from turnkeep.agents.output import FinalResult
from turnkeep.core.asks.models import ValidatedArgs
from turnkeep.core.errors import Rejected
from turnkeep.core.messages import ModelReply
from turnkeep.core.turn.answers import Review
from turnkeep.core.turn.gates import InvalidCall


class _Invalid(Exception):
    """The reply holds no answer of the output type."""


async def review(
    reply: ModelReply, final: FinalResult | None, guards: Guards
) -> tuple[ModelReply, Review]:
    """The reply to store, which has a guard's replacement in it, and what becomes of its answer."""
    guarded = bool(guards.on("answer"))
    is_blank_refusal = reply.finish == "refused" and not (reply.text.strip() or reply.calls)
    if is_blank_refusal or not (guarded or (final and final.native)):
        return reply, Review()
    try:
        if final and not final.native and reply.calls:
            return await _in_calls(reply, final, guards), Review()
        if not reply.is_final:
            return reply, Review()
        if final is None or reply.finish == "refused":
            return await _in_text(reply, guards, is_typed=final is not None), Review()
        if not final.native:
            raise _Invalid("give it by calling the final_result tool.")
        return await _in_json(reply, final, guards)
    except (_Invalid, SentBack) as why:
        return reply, Review(fault=str(why), withheld=guarded)
    except Rejected as why:
        return reply, Review(fault=str(why), withheld=True, rejected=True)


async def _in_text(reply: ModelReply, guards: Guards, *, is_typed: bool) -> ModelReply:
    if is_typed:
        # Guards expect the output type, so they cannot check the words of a refusal.
        text = "[The refusal was withheld.]" if guards.on("answer") else reply.text
    else:
        text = await guards.answer(reply.text)
    # Its thinking goes too, since that may quote the answer.
    return reply if text == reply.text else reply.with_parts(ModelReply.of(text).parts)


async def _in_json(
    reply: ModelReply, final: FinalResult, guards: Guards
) -> tuple[ModelReply, Review]:
    # Text before a provider-native tool's call is commentary.
    last = takewhile(lambda part: part["part_kind"] == "text", reversed(reply.parts))
    text = "".join(reversed([part["content"] for part in last])) or reply.text
    answer, replaced = await _checked(reply, text, final, guards)
    if replaced:
        reply = reply.with_parts(ModelReply.of(replaced).parts)
    return reply, Review(native_answer=answer)


async def _in_calls(reply: ModelReply, final: FinalResult, guards: Guards) -> ModelReply:
    calls = reply.calls
    for at, call in enumerate(calls):
        if call.tool == final.name:
            _, replaced = await _checked(reply, call.args, final, guards)
            calls[at] = dataclasses.replace(call, args=replaced or call.args)
    return reply if calls == reply.calls else reply.with_parts(ModelReply.of(calls=calls).parts)


async def _checked(
    reply: ModelReply, text: str, final: FinalResult, guards: Guards
) -> tuple[ValidatedArgs, str | None]:
    """The answer, and its JSON if a guard changed it."""
    if reply.finish != "stop":
        raise _Invalid("it was cut off. Make it shorter.")
    if isinstance(answer := check_args(final, text), InvalidCall):
        # A model with native output was offered no such tool, so the text must not name it.
        why = answer.text.removeprefix(f"invalid arguments for {final.name}: ")
        raise _Invalid(
            why.replace("the arguments", "its contents") if final.native else answer.text
        )
    if not guards.on("answer"):
        return answer, None

    def of_output_type(value: Any) -> Any:
        return final.value_of(final.args_for(value))

    value = final.value_of(answer.input)
    before = final.args_for(value)
    # Compared as JSON, since a guard may change the value in place.
    if (after := final.args_for(await guards.answer(value, of_output_type))) == before:
        return answer, None
    if isinstance(answer := check_args(final, after), InvalidCall):
        raise Rejected("a guard changed it into what does not fit the output type.")
    return answer, json.dumps(after, ensure_ascii=False)
