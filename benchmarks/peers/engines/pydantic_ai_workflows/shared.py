"""The scripted model, and a workflow's two calls for its session."""

from datetime import timedelta

from pydantic_ai import messages as m
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from temporalio import workflow

MESSAGES = m.ModelMessagesTypeAdapter
_SHORT = timedelta(seconds=30)


def model(next_part):
    async def reply(messages, _):
        # With usage given, the test model does not count the whole history's tokens.
        usage = RequestUsage(input_tokens=1, output_tokens=1)
        return m.ModelResponse([next_part(messages)], usage=usage)

    return FunctionModel(reply)


async def load(session):
    stored = await workflow.execute_activity(
        "load", session, result_type=bytes, start_to_close_timeout=_SHORT
    )
    return MESSAGES.validate_json(stored)


async def save(session, messages):
    await workflow.execute_activity(
        "save", args=[session, MESSAGES.dump_json(messages)], start_to_close_timeout=_SHORT
    )
