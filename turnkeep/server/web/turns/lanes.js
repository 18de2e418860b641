// A turn's history as the timeline's rows: steps, waits and sub-agents, in the order they began.

import { count } from "../format.js";
import { askHref, turnHref } from "../links.js";
import { builtin, dueAt, isParked, waitName } from "./flows.js";
import { isEnded, tokensOf } from "./pieces.js";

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
    retries: step.retries,
    session: turn.session,
    checkpoint: step.checkpoint,
  };
}

function waitLane(ask, now) {
  const decided = ask.decisions.map((each, at) => `${ask.unconfirmed.includes(at) ? "edited" : VERDICTS[each.verdict]} by ${each.by}`);
  const state = { decided: [], open: ["waiting"] }[ask.status] ?? [ask.status];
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

/** A history holds the stored status, which stays `running` through a wait. */
const isWaiting = ({ asks, subagents }) =>
  asks.some((ask) => ask.status === "open") || subagents.some(isWaiting);

export function spanOf(turn, now) {
  return {
    start: Date.parse(turn.created_at),
    end: turn.ended_at ? Date.parse(turn.ended_at) : now,
  };
}

export function lanesOf({ turn, steps, asks, subagents }, now, depth = 0) {
  const span = spanOf(turn, now);
  const flows = new Set(steps.filter((step) => step.is_flow).map((step) => step.agent));
  // A turn's waits include those of its sub-agents, which have their own rows.
  const below = new Set(subagents.flatMap((child) => child.turn.waits.map((wait) => wait.call)));
  const own = [
    ...steps.map((step) => stepLane(step, turn, flows)),
    ...turn.waits.filter((wait) => !below.has(wait.call)).map((wait) => timerLane(wait, now)),
    ...asks.map((ask) => waitLane(ask, now)),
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
    const head = {
      kind: "subagent",
      label: child.turn.agent ?? "Sub-agent",
      note: `sub-agent, ${isWaiting(child) ? "waiting" : child.turn.status}`,
      trouble: child.turn.status === "failed",
      href: turnHref(child.turn.id),
      open: !isEnded(child.turn),
      depth,
      ...spanOf(child.turn, now),
    };
    groups.push([head, ...lanesOf(child, now, depth + 1)]);
  }
  groups.sort(([a], [b]) => a.start - b.start);
  if (turn.status === "running" && !groups.some(([lane]) => lane.open)) {
    const start = Math.max(began, ...groups.map(([lane]) => lane.end));
    const [kind, label] = isParked(turn) ? ["parked", "Parked"] : [flows.size ? "tool" : "model", "Working"];
    groups.push([
      { kind, label, start, end: Math.max(start, now), open: true, depth },
    ]);
  }
  return groups.flat();
}
