"""A fan-out: the agents run at once in one workflow, with an activity for each model call."""

import asyncio

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai import Agent
    from pydantic_ai import messages as m
    from pydantic_ai.durable_exec import temporal as durable

    from benchmarks.peers import workload
    from benchmarks.peers.engines.pydantic_ai_workflows.shared import model, save


def reply(messages):
    return m.TextPart(workload.answer(messages[-1].parts[-1].content))


agent = Agent(model(reply), name="expert", capabilities=[durable.TemporalDurability()])


@workflow.defn
class FanOut(durable.PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, session: str) -> None:
        runs = await asyncio.gather(*map(agent.run, workload.QUESTIONS))
        request = m.ModelRequest([m.UserPromptPart(workload.SURVEY)])
        joined = m.ModelResponse([m.TextPart(workload.join(run.output for run in runs))])
        await save(session, [request, joined])
