// The filters of the list of turns. The address holds them, under the API's names.

import { h } from "../dom.js";
import { hrefOf } from "../links.js";

const STATUSES = ["queued", "running", "waiting", "completed", "failed", "cancelled"];
const TEXTS = [
  ["agent", "Agent"],
  ["tool", "Tool"],
  ["label", "Label", "name:value"],
  ["session", "Session"],
];
const TIMES = [
  ["since", "Sent from"],
  ["until", "Sent before"],
];
const MORE = [...TEXTS, ...TIMES].map(([name]) => name);

const given = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value));

export const filtersOf = (query) =>
  given(Object.fromEntries(["status", "search", ...MORE].map((name) => [name, query.get(name)])));

export const turnsHref = (fields) => hrefOf("turns", fields);

/** Whether the server must read more than Redis's indexes, which is too much to repeat unasked. */
export const isSearch = ({ search, agent, tool, since, until }) => Boolean(search || agent || tool || since || until);

/** What is wrong with the filters, in words. */
export function problemOf({ status, label, since, until }) {
  if (status && !STATUSES.includes(status)) return `There is no status “${status}”. Choose one above.`;
  if (label && !/[:=]/.test(label)) return "Write a label as its name, a colon and its value, such as team:sales.";
  const bad = [since, until].find((time) => time && Number.isNaN(Date.parse(time)));
  if (bad) return `“${bad}” is not a date. Choose one above.`;
  if (Date.parse(since) > Date.parse(until)) return "“Sent from” is later than “Sent before”. Swap them.";
  return null;
}

/** The API takes a label as `name=value`. */
export const apiQuery = ({ label, ...rest }) => ({
  ...rest,
  label: label?.includes("=") ? label : label?.replace(/:\s*/, "="),
});

/** In the reader's time zone. A link's time that is not a midnight there shows with its hour. */
function timeField(name, iso) {
  const at = new Date(iso);
  if (Number.isNaN(at.getTime())) return h("input", { type: "date", name, max: "9999-12-31" });
  const local = new Date(at - at.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  const [day, hour] = local.split("T");
  const shown = hour === "00:00" ? { type: "date", value: day, max: "9999-12-31" } : { type: "datetime-local", value: local };
  return h("input", { name, ...shown });
}

const instantOf = (local) => local && new Date(local.includes("T") ? local : `${local}T00:00`).toISOString();

/** `go(href)` is called with the address of the filters as they stand in the form. */
export function filterForm(filters, go) {
  function chosen() {
    const fields = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));
    return { status: filters.status, ...fields, since: instantOf(fields.since), until: instantOf(fields.until) };
  }
  function onsubmit(event) {
    event.preventDefault();
    go(turnsHref(chosen()));
  }
  // What is typed but not yet sent goes along with a change of status.
  const oninput = () => tabs.forEach((tab) => (tab.href = turnsHref({ ...chosen(), status: tab.dataset.status })));
  const tabs = ["", ...STATUSES].map((status) =>
    h(
      "a",
      {
        href: turnsHref({ ...filters, status }),
        "data-status": status,
        "aria-current": String((filters.status ?? "") === status),
      },
      status || "all",
    ),
  );
  const words = "Words to find in a message or its answer";
  const used = MORE.filter((name) => filters[name]).length;
  const form = h(
    "form",
    { class: "turn-search", role: "search", onsubmit, oninput },
    h(
      "div",
      { class: "words-row" },
      h("input", { type: "search", name: "search", "aria-label": words, placeholder: "Messages and answers", value: filters.search ?? "" }),
      h("button", { class: "btn primary" }, "Search"),
    ),
    h(
      "details",
      { open: used > 0 || matchMedia("(min-width: 900px)").matches },
      h("summary", {}, used ? `Filters (${used})` : "Filters"),
      h(
        "div",
        { class: "more" },
        TEXTS.map(([name, label, placeholder]) =>
          h("label", {}, label, h("input", { type: "search", name, placeholder, value: filters[name] ?? "" })),
        ),
        TIMES.map(([name, label]) => h("label", {}, label, timeField(name, filters[name]))),
      ),
    ),
    h(
      "div",
      { class: "filters" },
      h("nav", { class: "segments", "aria-label": "Status" }, tabs),
      Object.keys(filters).length > 0 && h("a", { href: turnsHref({}) }, "Clear all"),
    ),
  );
  return form;
}
