// Small pieces that the turn, session and overview pages share.

import { badge, h } from "../dom.js";
import { money } from "../format.js";

export const isEnded = (turn) => ["completed", "failed", "cancelled"].includes(turn.status);
export const tokensOf = (usage) => usage.input_tokens + usage.output_tokens;
export const plural = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;

/** A request with no known price is never shown as free. */
export function costOf(usage) {
  if (!usage.unpriced_requests) return money(usage.cost);
  return usage.cost ? `≥ ${money(usage.cost)}` : "unpriced";
}

/** A turn has no text if it was sent none, or until the app's guards have passed it. */
export function titleOf(turn) {
  if (turn.text) return turn.text;
  if (turn.kind === "compaction") return "Compaction";
  if (turn.retry_of) return "Tried again";
  if (turn.steps) return "Continued with no message";
  if (turn.error_code === "rejected") return "Rejected by a guard";
  return isEnded(turn) ? "No message to show" : "No message to show yet";
}

export const STOPPING = { cancel: "Cancelling", pause: "Pausing" };

/** A turn that has been asked to stop says so, in place of its status. */
export const statusBadge = ({ status, stopping }) =>
  stopping ? badge("waiting", STOPPING[stopping.action].toLowerCase()) : badge(status);

export function panel(title, ...content) {
  return h("section", { class: "card pane", "aria-label": title }, h("h2", {}, title), ...content);
}

/** Rows of `[label, value, hint]`. */
export function figures(rows) {
  const figure = ([label, value, hint]) =>
    h(
      "div",
      {},
      h("dt", {}, label),
      h("dd", {}, value),
      hint ? h("dd", { class: "hint" }, hint) : null,
    );
  return h("dl", { class: "figures card" }, ...rows.map(figure));
}

/** Columns of `[heading, cell(row), class]`. */
export function table(columns, rows) {
  const heads = columns.map(([heading, , kind = ""]) =>
    h("th", { scope: "col", class: kind }, heading),
  );
  const cells = (row) => columns.map(([, cell, kind = ""]) => h("td", { class: kind }, cell(row)));
  return h(
    "table",
    { class: "table rows" },
    h("thead", {}, h("tr", {}, ...heads)),
    h("tbody", {}, ...rows.map((row) => h("tr", {}, ...cells(row)))),
  );
}

export function todoList(todos) {
  if (!todos.length) return null;
  const done = todos.filter((todo) => todo.status === "completed").length;
  const item = ({ title, status }) =>
    h("li", { class: `todo-${status}` }, h("span", { role: "img", "aria-label": status }), title);
  return panel(
    "The session's todos",
    h("progress", {
      max: todos.length,
      value: done,
      "aria-label": `${done} of ${todos.length} done`,
    }),
    h("ul", { class: "todos" }, ...todos.map(item)),
  );
}
