// Chooses the agent or flow that a message goes to, and takes a flow's arguments.

import { h, put } from "../dom.js";
import { schemaForm } from "../form/form.js";
import { stringify } from "../json.js";

const NO_SECRETS = "Do not enter a real secret. A flow's arguments are stored, and shown to all who can read this session.";

/** `args` are those that the first flow shown starts with. */
export function recipientBox(saved, onchange, args) {
  let chosen = saved.agent ?? "";
  let catalog = { agents: [] };
  let usual, listed, flow, form;
  const typed = new Map(Object.entries(saved.args ?? {}));
  const about = h("span", { class: "about muted" });
  const fields = h("div", { class: "flow-form" });
  const select = h("select", {
    id: "recipient",
    onchange() {
      chosen = select.value;
      draw();
      onchange();
    },
  });

  function edited() {
    typed.set(flow.name, form.draft());
    onchange();
  }
  function draw() {
    const agent = catalog.agents.find((each) => each.name === (chosen || usual));
    const unknown = chosen ? "The app no longer has it." : "Agents are listed once a worker has started.";
    put(about, agent ? agent.description.split("\n\n")[0] : (chosen || !catalog.default) && unknown);
    const now = agent?.is_flow ? agent : undefined;
    if (stringify(now) === stringify(flow)) return;
    flow = now;
    form = flow && schemaForm(flow.parameters, args ?? undefined, { onchange: edited, draft: typed.get(flow.name) });
    args = undefined;
    const takesSecret = flow && stringify(flow.parameters).includes('"writeOnly":true');
    put(fields, form?.element, takesSecret && h("p", { class: "notice warn" }, NO_SECRETS));
  }
  function drawOptions() {
    const option = (name) => h("option", { value: name }, name);
    const group = (label, agents) => agents.length > 0 && h("optgroup", { label }, agents.map((each) => option(each.name)));
    put(select,
      h("option", { value: "" }, usual ? `Automatic (${usual})` : "Automatic"),
      group("Agents", catalog.agents.filter((each) => !each.is_flow)),
      group("Flows", catalog.agents.filter((each) => each.is_flow)),
      chosen && !catalog.agents.some((each) => each.name === chosen) ? option(chosen) : null,
    ).value = chosen;
  }

  return {
    node: h("div", { class: "recipient" }, h("label", { for: "recipient" }, "To"), select, about),
    fields,
    /** The form of the flow that would get the message, if it is one. */
    form: () => form,
    agent: () => flow?.name ?? (chosen || null),
    draft: () => ({ agent: chosen, args: Object.fromEntries(typed) }),
    /** The form stays filled in for another run, but is no longer unsent. */
    sent: (name) => typed.delete(name),
    /** `current` is the agent that the session goes on with, unless another is named. */
    show(found, current) {
      const key = stringify([found, current]);
      if (key === listed) return;
      [listed, catalog] = [key, found];
      usual = current ?? found.default;
      drawOptions();
      draw();
    },
  };
}
