// The list of turns, newest first. Its filters and its page are in the URL.

import { get } from "../api.js";
import { badge, empty, h } from "../dom.js";
import { ago, count } from "../format.js";
import { sessionHref, turnHref } from "../links.js";
import { awaitedNote } from "../turns/flows.js";
import { keepFresh, region } from "../turns/live.js";
import { costOf, table, titleOf, tokensOf } from "../turns/pieces.js";

const PAGE = 50;
const STATUSES = ["queued", "running", "waiting", "completed", "failed", "cancelled"];
const COLUMNS = [
  ["Status", (turn) => badge(turn.status), "status"],
  [
    "Message",
    (turn) => [
      h("a", { href: turnHref(turn.id) }, turn.parent ? "↳ " : "", titleOf(turn)),
      awaitedNote(turn),
    ],
    "main",
  ],
  [
    "Session",
    (turn) => h("a", { href: sessionHref(turn.session), title: turn.session }, turn.session),
    "name minor",
  ],
  ["Agent", (turn) => turn.agent ?? "–", "name minor"],
  ["Tokens", (turn) => count(tokensOf(turn.usage)), "number minor"],
  ["Cost", (turn) => costOf(turn.usage), "number minor"],
  ["Sent", (turn) => ago(turn.created_at), "number"],
];

const given = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value));

function href(fields) {
  const query = new URLSearchParams(given(fields)).toString();
  return query ? `#/turns?${query}` : "#/turns";
}

function filterBar(filters) {
  const tab = (status) =>
    h(
      "a",
      {
        href: href({ ...filters, status }),
        "aria-current": String((filters.status ?? "") === status),
      },
      status || "all",
    );
  const field = (name, label, placeholder) =>
    h("input", {
      type: "search",
      name,
      "aria-label": label,
      placeholder,
      value: filters[name] ?? "",
    });
  function onsubmit(event) {
    event.preventDefault();
    location.hash = href({ ...filters, ...Object.fromEntries(new FormData(event.target)) });
  }
  return h(
    "div",
    { class: "filters" },
    h("nav", { class: "segments", "aria-label": "Status" }, ...["", ...STATUSES].map(tab)),
    h(
      "form",
      { role: "search", onsubmit },
      field("session", "Session", "Session id"),
      field("label", "Label", "Label: key=value"),
      h("button", { class: "btn" }, "Filter"),
    ),
  );
}

export default async function turnsView(root, { query, signal }) {
  const { status, session, label, after } = Object.fromEntries(new URLSearchParams(query));
  const filters = given({ status, session, label });
  const list = region(({ turns, problem }) => {
    if (problem) return h("p", { class: "notice bad", role: "alert" }, problem);
    if (!turns.length && (after || Object.keys(filters).length))
      return empty("No turn matches", "Change a filter to see more.");
    if (!turns.length)
      return empty("No turns yet", "Each message that is sent to an agent shows here.");
    const older = turns.length > PAGE && href({ ...filters, after: turns[PAGE - 1].id });
    return [
      h("div", { class: "card listing" }, table(COLUMNS, turns.slice(0, PAGE))),
      h(
        "nav",
        { class: "buttons", "aria-label": "Pages" },
        after ? h("a", { class: "btn", href: href(filters) }, "Newest") : null,
        older ? h("a", { class: "btn", href: older }, "Older") : null,
      ),
    ];
  });
  const page = h(
    "div",
    { class: "sheet" },
    h("h1", { class: "page-title" }, "Turns"),
    filterBar(filters),
    list.node,
  );
  root.append(page);
  async function load() {
    try {
      list.show({
        turns: await get(
          "/turns",
          given({ ...filters, after, limit: PAGE + 1, newest_first: true }),
        ),
      });
    } catch (error) {
      // A refused filter must leave the form there to correct it.
      if (![403, 404, 422].includes(error.status)) throw error;
      list.show({ problem: error.message });
    }
  }
  await keepFresh(page, load, signal);
}
