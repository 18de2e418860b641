// Offers a tool with the official client, gives its call a result, and prints the messages.
import { HttpAgent } from "@ag-ui/client";

const [url, token] = process.argv.slice(2);
const agent = new HttpAgent({ url, headers: { Authorization: `Bearer ${token}` }, threadId: "s" });
const tools = [{ name: "pick_seat", description: "Show the seat map.", parameters: { type: "object" } }];

agent.addMessage({ id: "m1", role: "user", content: "A seat" });
await agent.runAgent({ tools });
const [call] = agent.messages.at(-1).toolCalls;
const content = `${JSON.parse(call.function.arguments).row}A`;
agent.addMessage({ id: "t1", role: "tool", toolCallId: call.id, content });
await agent.runAgent({ tools });
console.log(JSON.stringify(agent.messages.map((message) => [message.role, message.content || null])));
