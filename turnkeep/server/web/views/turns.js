// The list of turns, newest first, and the search over them. Its filters and its page are in the address.

import { get, isOutage } from "../api.js";
import { empty, h, put } from "../dom.js";
import { ago, count } from "../format.js";
import { stringify } from "../json.js";
import { sessionHref, turnHref } from "../links.js";
import { apiQuery, filterForm, filtersOf, isSearch, problemOf, turnsHref } from "../turns/filters.js";
import { awaitedNote } from "../turns/waiting.js";
import { keepFresh, keepPlace, region } from "../turns/live.js";
import { costOf, plural, statusBadge, table, titleOf, tokensOf } from "../turns/pieces.js";

const PAGE = 50;
const AROUND = 40;
const SLOW_MS = 3000;
const SLOW = "Still searching. A server with no database reads every turn, which takes a while.";
const HINTS = {
  search: "Words must stand together as you typed them. Only the first 10,000 characters of a message and of its answer are searched, and no tool's calls or results.",
  agent: "An agent's name must be exact.",
  tool: "A tool's name must be exact, and its call must have ended.",
  session: "A session's id must be whole.",
};

/** Where the words are, unless the start of the message shows them. */
function excerpt(turn, words) {
  if (!words) return null;
  const answer = typeof turn.output === "string" ? turn.output : stringify(turn.output ?? "");
  const pattern = new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "iu");
  for (const [part, text] of [["Message", turn.text ?? ""], ["Answer", answer]]) {
    const match = pattern.exec(text);
    if (!match) continue;
    const [from, to] = [Math.max(0, match.index - AROUND), match.index + match[0].length];
    if (part === "Message" && to <= AROUND) return null;
    const before = `${part}: ${from ? "…" : ""}${text.slice(from, match.index)}`;
    const after = text.slice(to, to + AROUND) + (text.length > to + AROUND ? "…" : "");
    return h("div", { class: "excerpt muted" }, before, h("mark", {}, match[0]), after);
  }
  return null;
}

const columns = (words) => [
  ["Status", statusBadge, "status"],
  [
    "Message",
    (turn) => [
      h("a", { href: turnHref(turn.id) }, turn.parent ? "↳ " : "", titleOf(turn)),
      awaitedNote(turn),
      excerpt(turn, words),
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

function nothing(filters, after) {
  if (after) return empty("There are no older turns");
  if (!Object.keys(filters).length) return empty("No turns yet", "Each message that is sent to an agent shows here.");
  const hints = Object.keys(filters).map((name) => HINTS[name]);
  return empty("No turn matches", [...hints, "Turns of deleted or expired sessions are gone."].filter(Boolean).join(" "));
}

function results({ turns, problem }, filters, after) {
  const older = turns?.length > PAGE && turnsHref({ ...filters, after: turns[PAGE - 1].id });
  return [
    problem
      ? h("p", { class: "notice bad", role: "alert" }, problem)
      : turns.length
        ? h("div", { class: "card listing" }, table(columns(filters.search), turns.slice(0, PAGE)))
        : nothing(filters, after),
    h(
      "nav",
      { class: "buttons", "aria-label": "Pages" },
      after ? h("a", { class: "btn", href: turnsHref(filters) }, "Newest") : null,
      older ? h("a", { class: "btn", href: older }, "Older") : null,
    ),
  ];
}

function tally(turns, after) {
  const found = turns.length > PAGE ? `More than ${PAGE} turns` : plural(turns.length, "turn");
  return `${found} found${after ? " from here on" : ""}, at ${new Date().toLocaleTimeString()}. Search again for newer ones.`;
}

export default async function turnsView(root, { query, signal }) {
  const filters = filtersOf(query);
  const after = query.get("after");
  const searching = isSearch(filters);
  let refresh;
  const list = region((found) => results(found, filters, after));
  const status = h("p", { class: "found muted", role: "status", hidden: !searching });
  const body = h("div", { class: "turn-results" }, status, list.node);
  const go = (href) => (href === location.hash ? refresh?.() : (location.hash = href));
  root.append(h("div", { class: "sheet" }, h("h1", { class: "page-title" }, "Turns"), filterForm(filters, go), body));

  async function find() {
    const problem = problemOf(filters);
    if (problem) return { problem };
    try {
      return { turns: await get("/turns", { ...apiQuery(filters), after, limit: PAGE + 1, newest_first: true }) };
    } catch (error) {
      // The form must stay, to correct a filter or to do without the database.
      if (error.status === 404 && after) return { problem: "The turn that this page began at is gone. Go to the newest." };
      if ([403, 422].includes(error.status)) return { problem: error.message };
      if (searching && isOutage(error)) return { problem: `The search failed. ${error.message}` };
      throw error;
    }
  }
  async function load() {
    put(status, "Searching…");
    const slow = setTimeout(() => put(status, SLOW), SLOW_MS);
    const found = await find().finally(() => clearTimeout(slow));
    put(status, found.turns && tally(found.turns, after));
    list.show(found);
  }
  refresh = await keepFresh(body, load, signal, { until: () => searching });
  keepPlace(list.node, signal);
}
