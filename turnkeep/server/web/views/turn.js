// One turn, live: its state, transcript and timeline, and the controls for it.

import { get, listen } from "../api.js";
import { can, h } from "../dom.js";
import { stringify } from "../json.js";
import { fork, turnControls } from "../turns/actions.js";
import { turnPath } from "../links.js";
import { changesStored, keepFresh, region } from "../turns/live.js";
import { isEnded, panel, todoList } from "../turns/pieces.js";
import { heading, notices, totals } from "../turns/summary.js";
import { temporalEvents } from "../turns/temporal.js";
import { timeline } from "../turns/timeline.js";
import { Transcript } from "../turns/transcript.js";

const PAGE = 200;
// Messages that steer a turn can stand between its own message and its first step.
const LEAD = 50;

/** The turn's entries after those that are shown already. */
async function newEntries({ turn, steps }, shown) {
  const revs = steps.map((step) => Number.parseInt(step.checkpoint, 10));
  let after = shown.at(-1)?.rev ?? (revs.length ? Math.max(0, revs[0] - LEAD) : undefined);
  const found = [];
  for (;;) {
    const page = await get("/entries", { session: turn.session, limit: PAGE, after });
    found.push(...page);
    after = page.at(-1)?.rev;
    if (page.length < PAGE || after >= (revs.at(-1) ?? 0)) break;
  }
  const own = (entry) => entry.turn === turn.id;
  return found.slice(
    shown.length ? 0 : Math.max(0, found.findIndex(own)),
    found.findLastIndex(own) + 1,
  );
}

export default async function turnView(root, { id, signal, me }) {
  let turn, history, historyOf, refresh;
  let eventCount = 0;
  const title = region(heading);
  const controls = region(
    () => turnControls(turn, me, () => refresh()),
    h("div", { class: "buttons" }),
  );
  const alerts = region(notices, h("div", { class: "region notices", "aria-live": "polite" }));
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
    sums.node,
    h("div", { class: "columns" }, panel("Transcript", transcript.node), todos.node),
    panel("Timeline", steps.node),
    temporal.node,
  );
  root.append(page);

  async function load() {
    turn = await get(turnPath(id));
    // The history holds all of Temporal's events, so it is read only when it may have changed.
    const state = stringify([turn, eventCount]);
    const current = state === historyOf && !temporal.node.open;
    let list;
    [history, list] = await Promise.all([
      current ? history : get(turnPath(id, "/history")),
      get("/todos", { session: turn.session }),
    ]);
    historyOf = state;
    await transcript.load(() => newEntries(history, transcript.entries));
    title.show(turn);
    controls.show({ ended: isEnded(turn), asks: turn.asks.map((ask) => ask.id) });
    alerts.show({ ...turn, usage: null, steps: null });
    sums.show({ turn, now: isEnded(turn) ? 0 : Date.now() });
    todos.show(list);
    steps.show({ ...history, turn: { ...history.turn, waits: turn.waits, waiting_for: turn.waiting_for, blocked: turn.blocked } });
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
