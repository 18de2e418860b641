// One session, live: its transcript, turns and todos, and a box to write in.

import { get, listen } from "../api.js";
import { badge, can, h } from "../dom.js";
import { ago } from "../format.js";
import { button, compact, fork } from "../turns/actions.js";
import { composer } from "../turns/composer.js";
import { awaitedNote } from "../turns/flows.js";
import { stringify } from "../json.js";
import { isSubsession, turnHref, turnPath } from "../links.js";
import { changesStored, keepFresh, region } from "../turns/live.js";
import { panel, plural, titleOf, todoList } from "../turns/pieces.js";
import { notices } from "../turns/summary.js";
import { Transcript } from "../turns/transcript.js";

const PAGE = 100;
const TURNS = 10;

function heading(info) {
  const facts = [
    info.agent,
    plural(info.turns, "turn"),
    `${Math.ceil(info.size / 1000).toLocaleString()} kB`,
  ];
  return [
    h(
      "nav",
      { class: "crumbs", "aria-label": "Breadcrumb" },
      h("a", { href: "#/sessions" }, "Sessions"),
    ),
    h("h1", { class: "page-title" }, info.id),
    h(
      "p",
      { class: "facts" },
      ...facts.filter(Boolean).map((fact) => h("span", {}, fact)),
      h("span", {}, "used ", ago(info.used_at)),
    ),
  ];
}

function turnList(session, turns) {
  if (!turns.length) return panel("Turns", h("p", { class: "muted" }, "None yet."));
  const item = (turn) =>
    h("li", {}, h("a", { href: turnHref(turn.id) }, titleOf(turn)), badge(turn.status), awaitedNote(turn));
  const all = h("a", { href: `#/turns?${new URLSearchParams({ session })}` }, "All its turns");
  return panel("Turns", h("ul", { class: "turn-list" }, ...turns.map(item)), all);
}

function statePanel(state) {
  if (!Object.keys(state).length) return null;
  return panel("State", h("pre", { class: "state", tabindex: 0 }, stringify(state, 2)));
}

async function entriesAfter(session, after) {
  const page = await get("/entries", { session, after, limit: PAGE });
  const more = after !== undefined && page.length === PAGE;
  return more ? [...page, ...(await entriesAfter(session, page.at(-1).rev))] : page;
}

export default async function sessionView(root, { id: session, signal, me }) {
  let refresh;
  let followed = { turn: null, stop: new AbortController() };
  const writes = can(me, "sender") && !isSubsession(session);
  const title = region(heading);
  const alerts = region(
    (turn) => turn && notices(turn),
    h("div", { class: "region notices", "aria-live": "polite" }),
  );
  const todos = region(todoList);
  const state = region(statePanel);
  const turns = region((found) => turnList(session, found));
  const transcript = new Transcript({ linkTurns: true });
  const box = writes ? composer(session, () => refresh()) : null;
  const hidden = () => (transcript.entries[0]?.rev ?? 1) - 1;
  const older = button(
    "Show older messages",
    async () => {
      const limit = Math.min(PAGE, hidden());
      transcript.prepend(await get("/entries", { session, after: hidden() - limit, limit }));
      older.hidden = !hidden();
    },
    "older",
  );
  older.hidden = true;
  const controls = h(
    "div",
    { class: "buttons" },
    writes ? button("Compact…", () => compact(session, refresh)) : null,
    can(me, "sender") ? button("Fork…", () => fork(session)) : null,
  );
  const page = h(
    "div",
    { class: "sheet" },
    h("header", { class: "sheet-head" }, title.node, controls),
    alerts.node,
    h(
      "div",
      { class: "columns" },
      panel("Transcript", older, transcript.node, box?.node),
      h("div", { class: "region" }, todos.node, state.node, turns.node),
    ),
  );
  root.append(page);
  signal.addEventListener("abort", () => followed.stop.abort());

  function follow(turn) {
    if (turn === followed.turn || signal.aborted) return;
    followed.stop.abort();
    transcript.handleEvent({ type: "turn.ended", data: {} });
    followed = { turn, stop: new AbortController() };
    if (!turn) return;
    const handleEvent = (event) => {
      transcript.handleEvent(event);
      if (changesStored(event)) refresh?.();
    };
    listen(turnPath(turn, "/events"), handleEvent, followed.stop.signal);
  }

  async function load() {
    const [info, found, list, kept] = await Promise.all([
      get("/session", { session }),
      get("/turns", { session, limit: TURNS, newest_first: true }),
      get("/todos", { session }),
      get("/state", { session }),
    ]);
    const latest = info.open_turn ? await get(turnPath(info.open_turn)) : found[0];
    await transcript.load(() => entriesAfter(session, transcript.entries.at(-1)?.rev));
    title.show(info);
    alerts.show(latest ? { ...latest, usage: null, steps: null } : null);
    todos.show(list);
    state.show(kept);
    turns.show(found);
    older.hidden = !hidden();
    box?.show(info, transcript.entries);
    follow(info.open_turn);
  }
  refresh = await keepFresh(page, load, signal);
}
