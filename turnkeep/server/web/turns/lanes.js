// A turn's history as the timeline's rows: steps, waits and sub-agents, in the order they began.

import { count } from "../format.js";
import { askHref, turnHref } from "../links.js";
import { builtin } from "./flows.js";
import { isEnded, tokensOf } from "./pieces.js";
import { blockName, dueAt, waitName } from "./waiting.js";

const WAITS = {
  approval: "Approval",
  question: "Question",
  unknown_outcome: "Unknown outcome",
  breakpoint: "Breakpoint",
};
const VERDICTS = {
  approve: "approved",
  deny: "denied",
  answer: "answered",
  resolve: "resolved",
  resume: "resumed",
};
const LEAST_QUEUE_MS = 1000;
const TIMERS = ["sleep_for", "wait_for_event"];

function stepLane(step, turn, flows) {
  const end = Date.parse(step.ended_at ?? step.started_at ?? turn.ended_at ?? turn.created_at);
  const tokens = tokensOf(step.usage);
  const did = step.tool && flows.has(step.agent) ? builtin(step.tool)?.did : null;
  return {
    kind: step.is_flow ? "round" : did && TIMERS.includes(step.tool) ? "timer" : step.kind,
    label: step.kind === "compaction" ? "Compaction" : (did ?? step.tool ?? step.agent ?? "Model"),
    note: step.status === "ok" ? (tokens ? `${count(tokens)} tokens` : "") : step.status,
    trouble: step.status !== "ok",
    start: step.started_at ? Date.parse(step.started_at) : end,
    end,
    // A call that never ran, or whose start was not stored, has no time to show.
    untimed: !step.started_at || (step.status !== "ok" && step.started_at === step.ended_at),
    retries: step.retries,
    session: turn.session,
    checkpoint: step.checkpoint,
  };
}

function waitLane(ask, now, root) {
  const decided = ask.decisions.map((each, at) => `${ask.unconfirmed.includes(at) ? "edited" : VERDICTS[each.verdict]} by ${each.by}`);
  const isSettled = root.blocked?.reason === "no_worker" && !root.asks.some(({ id }) => id === ask.id);
  const state = { decided: [], open: [isSettled ? "waiting for a worker" : "waiting"] }[ask.status] ?? [ask.status];
  return {
    kind: "wait",
    label: WAITS[ask.kind],
    note: [...decided, ...state].join(", "),
    href: askHref(ask.id),
    start: Date.parse(ask.opened_at),
    end: ask.closed_at ? Date.parse(ask.closed_at) : now,
    open: !ask.closed_at,
  };
}

const timerLane = (wait, now) => ({
  kind: "timer",
  label: waitName(wait),
  note: wait.until ? `until ${new Date(wait.until).toLocaleString()}` : "",
  start: Date.parse(wait.since),
  end: Math.max(now, Date.parse(wait.since)),
  open: true,
});

/** No start is stored while a step runs, so it is drawn from when it was free to start. */
function runningLane(step, { turn, steps, asks }, now) {
  const before = steps.filter((each) => step.effect !== "read" || each.kind !== "tool");
  const gates = asks.filter((ask) => !step.tool || ask.tool === step.tool);
  const times = [turn.started_at, ...before.map((each) => each.ended_at), ...gates.map((ask) => ask.closed_at)];
  const start = Math.min(now, Math.max(...times.filter(Boolean).map(Date.parse), Date.parse(turn.created_at)));
  return {
    kind: step.kind === "flow" ? "tool" : step.kind,
    label: step.kind === "compaction" ? "Compaction" : (step.tool ?? step.agent),
    note: "running",
    start,
    end: now,
    open: true,
  };
}

const isBlocked = (turn, { id, blocked }) => Boolean(blocked) && (blocked.subagent ?? id) === turn.id;

/** A history holds the stored status, which stays `running` through a wait. */
const isWaiting = ({ asks, subagents }) =>
  asks.some((ask) => ask.status === "open") || subagents.some(isWaiting);

/** At every depth, since each turn's waits were read at a moment of their own. */
const waitsBelow = ({ subagents }) => subagents.flatMap((child) => [...child.turn.waits, ...waitsBelow(child)]);

function subagentLane(child, now, root) {
  const { turn } = child;
  const status = isBlocked(turn, root) ? "not moving" : isWaiting(child) ? "waiting" : turn.status;
  return {
    kind: "subagent",
    label: turn.agent ?? "Sub-agent",
    note: `sub-agent, ${status}`,
    task: turn.text,
    trouble: turn.status === "failed",
    href: turnHref(turn.id),
    open: !isEnded(turn),
    ...spanOf(turn, now),
  };
}

export function spanOf(turn, now) {
  return {
    start: Date.parse(turn.created_at),
    end: turn.ended_at ? Date.parse(turn.ended_at) : now,
  };
}

/** `root` is the turn at the top, whose state says what its sub-agents run and which is stuck. */
export function lanesOf(history, now, depth = 0, root = history.turn) {
  const { turn, steps, asks, subagents } = history;
  const span = spanOf(turn, now);
  const flows = new Set(steps.filter((step) => step.is_flow).map((step) => step.agent));
  // A turn's waits include those of its sub-agents, which have their own rows.
  const below = new Set(waitsBelow(history).map((wait) => wait.call));
  const own = [
    ...steps.map((step) => stepLane(step, turn, flows)),
    ...turn.waits.filter((wait) => !below.has(wait.call)).map((wait) => timerLane(wait, now)),
    ...asks.map((ask) => waitLane(ask, now, root)),
    ...root.running.filter((step) => step.turn === turn.id).map((step) => runningLane(step, history, now)),
  ];
  const began = turn.started_at ? Date.parse(turn.started_at) : span.end;
  if (began - span.start > LEAST_QUEUE_MS || turn.status === "queued") {
    own.push({
      kind: "queue",
      label: turn.due_at ? "Delayed" : "Queued",
      note: dueAt(turn) ? `until ${new Date(turn.due_at).toLocaleString()}` : "",
      start: span.start,
      end: began,
      open: turn.status === "queued",
    });
  }
  const groups = own.map((lane) => [{ ...lane, depth }]);
  for (const child of subagents) {
    groups.push([{ ...subagentLane(child, now, root), depth }, ...lanesOf(child, now, depth + 1, root)]);
  }
  groups.sort(([a], [b]) => a.start - b.start);
  if (turn.started_at && isBlocked(turn, root)) {
    const start = Math.max(began, ...groups.map(([lane]) => (lane.open ? lane.start : lane.end)));
    const label = blockName({ ...root.blocked, subagent: null });
    groups.push([{ kind: "parked", label, start, end: Math.max(start, now), open: true, depth }]);
  }
  return groups.flat();
}
