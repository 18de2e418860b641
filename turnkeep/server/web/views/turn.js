// One turn, live: its state, transcript and timeline, and the controls for it.

import { get, listen } from "../api.js";
import { can, h } from "../dom.js";
import { stringify } from "../json.js";
import { fork, isRetryable, retryButton, turnControls } from "../turns/actions.js";
import { turnHref, turnPath } from "../links.js";
import { dueAt } from "../turns/waiting.js";
import { changesStored, keepFresh, region } from "../turns/live.js";
import { isEnded, panel, titleOf, todoList } from "../turns/pieces.js";
import { heading, notice, notices, totals } from "../turns/summary.js";
import { temporalEvents } from "../turns/temporal.js";
import { timeline } from "../turns/timeline.js";
import { Transcript } from "../turns/transcript.js";

const PAGE = 200;
// The session may hold this many turns that were sent after one and never started.
const LATER_TURNS = 100;
// Of a message that is not in its session yet, the server gives at most this many characters.
const PREVIEW_CHARS = 2000;

async function entriesAfter(id, after) {
  const page = await get(turnPath(id, "/entries"), { after, limit: PAGE });
  return page.length < PAGE ? page : [...page, ...(await entriesAfter(id, page.at(-1).rev))];
}

/** The turn that the session went on with, which rules out a retry of this one. */
async function successorOf(turn) {
  const later = await get("/turns", { session: turn.session, after: turn.id, limit: LATER_TURNS });
  const wentOn = (each) => each.kind === "message" && (each.started_at || !isEnded(each)) && !dueAt(each);
  return later.find((each) => each.retry_of === turn.id) ?? later.find(wentOn) ?? null;
}

function successorNotice({ id, successor }) {
  if (!successor) return null;
  const href = turnHref(successor.id);
  return successor.retry_of === id
    ? notice("", "This turn was retried", null, href, "Open the retry")
    : notice("", "It cannot be retried", "Its session has gone on with a later message.", href, "Open the later turn");
}

/** Stands in for the transcript of a turn that has put nothing in its session. */
function unsaid(turn) {
  if (!turn) return null;
  const { text, by } = turn;
  if (!text) return h("p", { class: "muted" }, `${titleOf(turn)}.`);
  const where = turn.merged_into
    ? "This message joined another turn, which has the answer."
    : isEnded(turn)
      ? "The turn ended before it started, so no agent read this message."
      : "No agent has read this message yet.";
  const isCut = text.length >= PREVIEW_CHARS && (!isEnded(turn) || turn.merged_into);
  return [
    h("article", { class: "unsaid" }, h("b", {}, by || "User"), h("p", {}, text)),
    h("p", { class: "muted" }, where, isCut && " Only part of it is shown."),
  ];
}

export default async function turnView(root, { id, signal, me }) {
  let turn, history, historyOf, refresh;
  let eventCount = 0;
  const title = region(heading);
  const controls = region(
    ({ retry }) => (retry ? retryButton(turn) : turnControls(turn, me, () => refresh())),
    h("div", { class: "buttons" }),
  );
  const alerts = region(notices, h("div", { class: "region notices", "aria-live": "polite" }));
  const sequel = region(successorNotice);
  const message = region(unsaid, h("div", { class: "region stand-in" }));
  const sums = region(totals);
  const todos = region(todoList);
  const transcript = new Transcript();
  const steps = timeline(can(me, "sender") ? fork : null);
  const temporal = temporalEvents();
  const page = h(
    "div",
    { class: "sheet" },
    h("header", { class: "sheet-head" }, title.node, controls.node),
    alerts.node,
    sequel.node,
    sums.node,
    h("div", { class: "columns" }, panel("Transcript", message.node, transcript.node), todos.node),
    panel("Timeline", steps.node),
    temporal.node,
  );
  root.append(page);

  async function load() {
    turn = await get(turnPath(id));
    // The history holds all of Temporal's events, so it is read only when it may have changed.
    const state = stringify([turn, eventCount]);
    const current = state === historyOf && !temporal.node.open;
    let list, successor;
    [history, list, successor] = await Promise.all([
      current ? history : get(turnPath(id, "/history")),
      get("/todos", { session: turn.session }),
      isRetryable(turn) ? successorOf(turn) : null,
    ]);
    historyOf = state;
    await transcript.load(() => entriesAfter(id, transcript.entries.at(-1)?.rev));
    transcript.node.hidden = !transcript.entries.length && turn.status !== "running";
    message.show(transcript.node.hidden ? turn : null);
    title.show(turn);
    controls.show({
      ended: isEnded(turn),
      stopping: turn.stopping?.action,
      asks: turn.asks.map((ask) => ask.id),
      retry: isRetryable(turn) && !successor && can(me, "sender"),
    });
    alerts.show({ ...turn, usage: null, steps: null, running: null });
    sequel.show({ id, successor });
    sums.show({ turn, now: isEnded(turn) ? 0 : Date.now() });
    todos.show(list);
    steps.show(history);
    temporal.show(history);
  }

  refresh = await keepFresh(page, load, signal, { until: () => isEnded(turn) });
  if (isEnded(turn)) return;
  listen(
    turnPath(id, "/events"),
    (event) => {
      transcript.handleEvent(event);
      if (!changesStored(event)) return;
      eventCount += 1;
      refresh();
    },
    signal,
  );
}
