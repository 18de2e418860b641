// Chooses the agents and tools that a message's turn stops before.

import { h, put } from "../dom.js";
import { region } from "../turns/live.js";

const EVERY = "*";

export function breakpointBox(initial, onchange) {
  const chosen = new Set(initial);
  let agents = [];
  const summary = h("summary");

  function set(name, on) {
    chosen[on ? "add" : "delete"](name);
    drawSummary();
    onchange();
  }
  function drawSummary() {
    const names = [...chosen].map((name) => (name === EVERY ? "every step" : name));
    put(summary, "Breakpoints", names.length > 0 && h("b", {}, `: stops before ${names.join(", ")}`));
  }
  const choice = (name, label = name) =>
    h("label", {}, h("input", { type: "checkbox", checked: chosen.has(name), onchange: (event) => set(name, event.target.checked) }), label);
  const group = (title, names) =>
    names.length > 0 && h("fieldset", {}, h("legend", {}, title), names.map((name) => choice(name)));
  const choices = region(({ named, tools }) => [choice(EVERY, "Every step"), group("Agents", named), group("Tools", tools)]);
  const typed = new Set(initial);
  function draw() {
    const named = agents.map((agent) => agent.name);
    const tools = new Set([...agents.flatMap((agent) => agent.tools), ...typed]);
    choices.show({ named, tools: [...tools].filter((name) => name !== EVERY && !named.includes(name)).sort() });
  }

  // A toolset's tools are not listed.
  function onsubmit(event) {
    event.preventDefault();
    const name = other.value.trim();
    if (!name) return;
    other.value = "";
    typed.add(name);
    set(name, true);
    choices.show({ named: [], tools: [] });
    draw();
  }
  const other = h("input", { type: "text", "aria-label": "Another tool's name", placeholder: "Another tool's name" });
  drawSummary();
  draw();
  return {
    node: h("details", { class: "breakpoints" },
      summary,
      h("p", { class: "muted" }, "The turn stops before each of these, until an approver lets it go on."),
      choices.node,
      h("form", { onsubmit }, other, h("button", { class: "btn" }, "Add"))),
    read: () => [...chosen],
    show(catalog) {
      agents = catalog.agents;
      draw();
    },
  };
}
