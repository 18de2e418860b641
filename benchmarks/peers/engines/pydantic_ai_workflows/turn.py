"""A turn, with an activity for each model call and each tool call."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai import Agent
    from pydantic_ai import messages as m
    from pydantic_ai.durable_exec import temporal as durable

    from benchmarks.peers import workload
    from benchmarks.peers.engines.pydantic_ai_workflows.shared import load, model, save


def reply(messages):
    made = workload.calls_made(
        getattr(each.parts[-1], "content", None) for each in reversed(messages)
    )
    done = made == workload.TOOL_CALLS
    return m.TextPart(workload.ANSWER) if done else m.ToolCallPart("look", {"n": made})


async def look(n: int) -> str:
    return workload.look(n)


agent = Agent(model(reply), name="bench", tools=[look], capabilities=[durable.TemporalDurability()])


@workflow.defn
class Turn(durable.PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, session: str) -> None:
        done = await agent.run(workload.REQUEST, message_history=await load(session))
        await save(session, done.all_messages())
