"""The app of most engine tests: triage hands off to billing, which moves money."""

from tests.support.pairing import assert_paired
from turnkeep import Agent, App, Context, tool
from turnkeep.testing import ScriptedModel, call

TRANSFER = call("transfer_funds", to="acme", cents=500)


class Bank:
    """`script` is billing's, for each turn. Counts model requests and tool executions."""

    def __init__(self, *script, approval=True, tools=(), **agent_options):
        self.transfers = []
        self.keys = []

        @tool(approval=approval)
        async def transfer_funds(ctx: Context, to: str, cents: int) -> str:
            """Move money."""
            self.transfers.append((to, cents))
            self.keys.append(ctx.idempotency_key)
            return f"sent {cents} to {to}"

        @tool(effect="read")
        async def balance() -> int:
            """Read the balance."""
            return 1000

        self.billing_model = ScriptedModel(*script or (TRANSFER, "Done."), per_turn=True)
        self.triage_model = ScriptedModel(call("handoff_to_billing_agent"), per_turn=True)
        self.billing = Agent(
            "billing_agent",
            model=self.billing_model,
            tools=[transfer_funds, balance, *tools],
            **agent_options,
        )
        self.app = App(Agent("triage", model=self.triage_model, handoffs=[self.billing]))

    @property
    def requests(self):
        requests = [*self.triage_model.requests, *self.billing_model.requests]
        for request in requests:
            assert_paired(request)
        return requests
