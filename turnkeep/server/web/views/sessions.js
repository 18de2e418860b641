// The list of sessions, the most recently used first.

import { get } from "../api.js";
import { empty, h } from "../dom.js";
import { ago, count } from "../format.js";
import { button } from "../turns/actions.js";
import { sessionHref, turnHref } from "../links.js";
import { keepFresh, region } from "../turns/live.js";
import { table } from "../turns/pieces.js";

const PAGE = 50;
const COLUMNS = [
  ["Session", (each) => h("a", { href: sessionHref(each.id) }, each.id), "main"],
  [
    "Now",
    (each) =>
      each.open_turn
        ? h("a", { class: "chip", href: turnHref(each.open_turn) }, "open turn")
        : h("span", { class: "muted" }, "idle"),
    "status",
  ],
  ["Agent", (each) => each.agent ?? "–", "name minor"],
  ["Turns", (each) => count(each.turns), "number minor"],
  ["Entries", (each) => count(each.entries), "number minor"],
  ["Used", (each) => ago(each.used_at), "number"],
];

export default async function sessionsView(root, { signal }) {
  let limit = PAGE;
  let refresh;
  function more() {
    limit += PAGE;
    return refresh();
  }
  const list = region(({ sessions, hasMore }) => {
    if (!sessions.length)
      return empty("No sessions yet", "A session begins with its first message.");
    return [
      h("div", { class: "card listing" }, table(COLUMNS, sessions)),
      hasMore && h("div", { class: "buttons" }, button("Show more", more)),
    ];
  });
  function onsubmit(event) {
    event.preventDefault();
    if (id.value) location.hash = sessionHref(id.value);
  }
  const id = h("input", { type: "search", "aria-label": "Session id", placeholder: "Session id" });
  const open = h("form", { role: "search", onsubmit }, id, h("button", { class: "btn" }, "Open"));
  const page = h(
    "div",
    { class: "sheet" },
    h("div", { class: "filters" }, h("h1", { class: "page-title" }, "Sessions"), open),
    list.node,
  );
  root.append(page);
  async function load() {
    const found = await get("/sessions", { limit: limit + 1 });
    list.show({ sessions: found.slice(0, limit), hasMore: found.length > limit });
  }
  refresh = await keepFresh(page, load, signal);
}
