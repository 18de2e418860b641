// The list of sessions, the most recently used first, and the way to a new one.

import { get } from "../api.js";
import { can, empty, h } from "../dom.js";
import { ago, count } from "../format.js";
import { button } from "../turns/actions.js";
import { hrefOf, isSubsession, sessionHref, turnHref } from "../links.js";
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

function newId(prefix) {
  const [random] = crypto.getRandomValues(new BigUint64Array(1));
  return `${prefix}try-${random.toString(36).padStart(8, "0").slice(-8)}`;
}

function nothingFound(search, me) {
  const sends = can(me, "sender");
  if (!search) return empty("No sessions yet", sends ? "Press New session to try an agent." : "A session begins with its first message.");
  const notice = empty("No session matches", `No session's id holds “${search}”.`);
  const id = search.startsWith(me.prefix) ? search : me.prefix + search;
  // Sub-agents' sessions are not listed.
  if (isSubsession(id)) notice.append(h("a", { href: sessionHref(id) }, "Open it as a sub-agent's session"));
  else if (sends) notice.append(h("a", { href: sessionHref(id) }, `Start a session named ${id}`));
  return notice;
}

export default async function sessionsView(root, { query, signal, me }) {
  let limit = PAGE;
  let refresh;
  function more() {
    limit += PAGE;
    return refresh();
  }
  const list = region(({ sessions, hasMore, search }) => {
    if (!sessions.length) return nothingFound(search, me);
    return [
      h("div", { class: "card listing" }, table(COLUMNS, sessions)),
      hasMore && h("div", { class: "buttons" }, button("Show more", more)),
    ];
  });
  function oninput() {
    const search = box.value.trim();
    history.replaceState(null, "", hrefOf("sessions", { search }));
    limit = PAGE;
    refresh?.();
  }
  const box = h("input", { type: "search", "aria-label": "Search by id", placeholder: "Search by id", value: query.get("search") ?? "", oninput });
  const start = can(me, "sender") && button("New session", () => (location.hash = sessionHref(newId(me.prefix))), "primary");
  const page = h(
    "div",
    { class: "sheet" },
    h(
      "div",
      { class: "filters" },
      h("h1", { class: "page-title" }, "Sessions"),
      h("form", { role: "search", onsubmit: (event) => event.preventDefault() }, box, start),
    ),
    list.node,
  );
  root.append(page);
  async function load() {
    const search = box.value.trim();
    const found = await get("/sessions", { limit: limit + 1, search });
    list.show({ sessions: found.slice(0, limit), hasMore: found.length > limit, search });
  }
  refresh = await keepFresh(page, load, signal);
}
