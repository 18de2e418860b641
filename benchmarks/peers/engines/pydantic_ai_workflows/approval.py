"""An approval: a handler gives out a resume token, and the run waits for its signal."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai import Agent, Tool
    from pydantic_ai import messages as m
    from pydantic_ai.capabilities import HandleDeferredToolCalls
    from pydantic_ai.durable_exec import temporal as durable

    from benchmarks.peers import workload
    from benchmarks.peers.engines.pydantic_ai_workflows.shared import load, model, save


def reply(messages):
    if messages[-1].parts[-1].part_kind == "tool-return":
        return m.TextPart(workload.PAID)
    return m.ToolCallPart("pay", {"cents": workload.CENTS})


async def pay(cents: int) -> str:
    return workload.pay(cents)


async def ask(_ctx, requests, token):
    workload.resume_tokens.put_nowait((token, requests.approvals[0]))


agent = Agent(
    model(reply),
    name="payer",
    tools=[Tool(pay, requires_approval=True)],
    capabilities=[HandleDeferredToolCalls(ask), durable.TemporalDurability()],
)


@workflow.defn
class Approval(durable.PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, session: str) -> None:
        done = await agent.run(workload.PAY, message_history=await load(session))
        await save(session, done.all_messages())
