// One session, live: its transcript, turns and todos, and a box to write in.

import { get, listen, post } from "../api.js";
import { can, h } from "../dom.js";
import { ago } from "../format.js";
import { button, compact, fork, isRetryable, turnControls } from "../turns/actions.js";
import { composer } from "../turns/composer.js";
import { awaitedNote, dueAt } from "../turns/waiting.js";
import { stringify } from "../json.js";
import { hrefOf, isSubsession, sessionHref, turnHref, turnPath } from "../links.js";
import { exportMenu } from "../session/exports.js";
import { fileSize } from "../session/files.js";
import { sessionHistory } from "../session/history.js";
import { changesStored, keepFresh, region } from "../turns/live.js";
import { isEnded, panel, plural, statusBadge, titleOf, todoList } from "../turns/pieces.js";
import { notices } from "../turns/summary.js";
import { Transcript } from "../turns/transcript.js";

const TURNS = 10;

function facts(info) {
  const { forked_from: origin } = info;
  return [
    info.agent,
    plural(info.turns, "turn"),
    fileSize(info.size),
    ["used ", ago(info.used_at)],
    origin && ["forked from ", h("a", { href: sessionHref(origin.session) }, origin.session)],
  ];
}

function heading(session, info, writes) {
  const absent = writes ? "A new session. It begins with your first message." : "There is no session with this id.";
  return [
    h(
      "nav",
      { class: "crumbs", "aria-label": "Breadcrumb" },
      h("a", { href: "#/sessions" }, "Sessions"),
    ),
    h("h1", { class: "page-title" }, session),
    h("p", { class: "facts" }, (info ? facts(info) : [absent]).filter(Boolean).map((fact) => h("span", {}, fact))),
  ];
}

function turnList(session, turns) {
  if (!turns.length) return panel("Turns", h("p", { class: "muted" }, "None yet."));
  const item = (turn) =>
    h("li", {}, h("a", { href: turnHref(turn.id) }, titleOf(turn)), statusBadge(turn), awaitedNote(turn));
  const all = h("a", { href: hrefOf("turns", { session }) }, "All its turns");
  return panel("Turns", h("ul", { class: "turn-list" }, ...turns.map(item)), all);
}

function statePanel(state) {
  if (!Object.keys(state).length) return null;
  return panel("State", h("pre", { class: "state", tabindex: 0 }, stringify(state, 2)));
}

/** Whether no entry holds the turn's message. If the newest failed to start, it would just vanish. */
const isWaiting = (turn, newness) =>
  turn.kind === "message" &&
  !turn.retry_of &&
  !turn.started_at &&
  (turn.status === "queued" || (newness === 0 && turn.status === "failed"));

function endsUnanswered(entries) {
  const last = entries.findLast((entry) => entry.kind !== "compaction");
  return Boolean(last) && !(last.kind === "model" && !last.calls.length);
}

/** Null for a session that has not begun, or that was deleted. */
async function infoOf(session, hasBegun) {
  if (!hasBegun) return null;
  return get("/session", { session }).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

export default async function sessionView(root, { id: session, signal, me }) {
  let refresh, latest;
  let followed = { turn: null, stop: new AbortController() };
  const writes = can(me, "sender") && !isSubsession(session);
  const title = region((info) => heading(session, info, writes));
  const alerts = region(
    (turn) => turn && notices(turn),
    h("div", { class: "region notices", "aria-live": "polite" }),
  );
  async function retry() {
    await post(turnPath(latest.id, "/retry"));
    refresh();
  }
  const turnButtons = region(
    ({ open, retries }) =>
      open ? turnControls(latest, me, () => refresh()) : retries && button("Retry the turn", retry, "primary"),
    h("div", { class: "buttons turn-buttons" }),
  );
  const todos = region(todoList);
  const state = region(statePanel);
  const turns = region((found) => turnList(session, found));
  const transcript = new Transcript({ linkTurns: true, session });
  const history = sessionHistory(session, transcript);
  const box = writes ? composer(session, { me, signal, onSent: () => refresh() }) : null;
  const controls = h(
    "div",
    { class: "buttons" },
    writes ? button("Compact…", () => compact(session, me, refresh)) : null,
    can(me, "sender") ? button("Fork…", () => fork(session)) : null,
    exportMenu(session, signal),
  );
  const conversation = panel("Transcript", history.node, transcript.node, alerts.node, turnButtons.node, box?.node);
  const page = h(
    "div",
    { class: "sheet session" },
    h("header", { class: "sheet-head" }, title.node, controls),
    h("div", { class: "columns" }, conversation, h("div", { class: "region" }, todos.node, state.node, turns.node)),
  );
  root.append(page);
  box?.takeFilesFrom(conversation);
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

  async function load({ again = true } = {}) {
    const [found, list, kept, catalog] = await Promise.all([
      get("/turns", { session, limit: TURNS, newest_first: true }),
      get("/todos", { session }),
      get("/state", { session }),
      box && get("/agents"),
    ]);
    await history.load();
    const info = await infoOf(session, found.length || transcript.entries.length);
    const open = info?.open_turn ?? null;
    // A turn ended between these readings. Shown together, they would say that it was left unanswered.
    const lacksEntries = info && info.entries !== (transcript.entries.at(-1)?.rev ?? 0);
    if (again && !open && (lacksEntries || found.some((turn) => !isEnded(turn) && !dueAt(turn)))) return load({ again: false });
    latest = open ? await get(turnPath(open)) : found[0];
    const retries = writes && Boolean(latest) && isRetryable(latest);
    transcript.showWaiting(found.filter(isWaiting).reverse());
    title.show(info);
    controls.hidden = !info?.entries;
    // Without what changes at every step, which would draw these again under the pointer.
    const steady = latest ? { ...latest, usage: null, steps: null, running: null } : null;
    alerts.show(steady);
    turnButtons.show({ open: open && !isEnded(latest) && steady, retries });
    todos.show(list);
    state.show(kept);
    turns.show(found);
    const canGoOn = !open && !retries && endsUnanswered(transcript.entries);
    box?.show({ catalog, agent: info?.agent, turns: found, canGoOn });
    follow(open);
  }
  refresh = await keepFresh(page, load, signal);
  if (!latest && !transcript.entries.length) box?.focus();
}
