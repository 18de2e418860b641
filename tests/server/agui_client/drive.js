// Sends a message with the official client, approves each interrupt with an edit, and prints the
// messages that the client holds after each run. The client throws on any breach of the protocol.
import { HttpAgent } from "@ag-ui/client";

const [url, token] = process.argv.slice(2);
const agent = new HttpAgent({ url, headers: { Authorization: `Bearer ${token}` }, threadId: "s" });
const payload = { approved: true, editedArgs: { to: "acme", cents: 7 } };
const runs = [];

async function run(parameters) {
  const custom = [];
  const onCustomEvent = ({ event }) => void custom.push([event.name, event.value]);
  const { result } = await agent.runAgent(parameters, { onCustomEvent });
  runs.push({ result, custom, messages: structuredClone(agent.messages) });
}

agent.addMessage({ id: "m1", role: "user", content: "Pay" });
await run();
while (agent.pendingInterrupts.length && runs.length < 5) {
  const resume = agent.pendingInterrupts.map(({ id }) => ({
    interruptId: id,
    status: "resolved",
    payload,
  }));
  await run({ resume });
}
console.log(JSON.stringify(runs));
