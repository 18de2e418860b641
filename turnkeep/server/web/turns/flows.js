// A flow's built-in calls, its waits and why it is parked, in plain words.

import { h } from "../dom.js";
import { ago, duration } from "../format.js";
import { parse } from "../json.js";
import { STOPPING } from "./pieces.js";

const RUN = "delegate_to_";
const BUILTINS = new Map([
  ["ask_user", ["asked", (args) => args.question]],
  ["sleep_for", ["slept", (args) => `for ${duration(args.seconds)}`, "sleeps"]],
  ["wait_for_event", ["waited for event", (args) => args.name, "waits for event"]],
]);
const HANDLE = /^tk-secret-[a-p]{24}$/;

/** What a flow did, or still does, by calling `tool`; null for one of the app's own tools. */
export function builtin(tool, args = "{}") {
  let given = {};
  try {
    given = parse(args);
  } catch {
    // Long arguments are clipped.
  }
  if (tool.startsWith(RUN)) {
    const agent = tool.slice(RUN.length);
    const gist = [given.thread && `on thread ${given.thread}`, given.task].filter(Boolean).join(": ");
    return { did: `ran agent ${agent}`, does: `runs agent ${agent}`, gist };
  }
  if (!BUILTINS.has(tool)) return null;
  const [did, gist, does = did] = BUILTINS.get(tool);
  return { did, does, gist: gist(given) ?? "" };
}

/** A secret answer is stored as a handle, which means nothing to a reader. */
export const unlessSecret = (text) => (HANDLE.test(text) ? "(secret)" : text);

const isFrontEnd = (wait) => wait.event === `turnkeep:call:${wait.call}`;

export function waitName(wait) {
  if (!wait.event) return "Sleeps";
  return `Waits for ${isFrontEnd(wait) ? `the front end's ${wait.tool}` : `event ${wait.event}`}`;
}

export const moment = (iso) => [new Date(iso).toLocaleString(), " (", ago(iso), ")"];

/** When a delayed turn is due, until it has joined its session's queue. */
export const dueAt = (turn) => (turn.status === "queued" && turn.waiting_for ? turn.due_at : null);

export const isParked = (turn) => Boolean(turn.blocked?.code_changed);

const BLOCKS = {
  queued: ["Waiting for its session"],
  no_worker: ["No worker is running for it", "A sub-agent has no worker"],
  retrying: ["Retrying", "A sub-agent is retrying"],
  paused: ["Paused in Temporal", "A sub-agent is paused in Temporal"],
  store_behind: ["The store is behind", "The store is behind for a sub-agent"],
};

export function blockName({ reason, subagent, code_changed: parked }) {
  const [own, below] = parked ? ["Parked", "A sub-agent is parked"] : BLOCKS[reason];
  return subagent ? below : own;
}

/** What a turn waits for, other than a person, in a few words for a list. */
function awaited(turn) {
  const { stopping, blocked } = turn;
  if (stopping) {
    const who = stopping.by ? `, as ${stopping.by} asked` : "";
    return `${STOPPING[stopping.action]}${who}. It waits for ${stopping.waits_for}.`;
  }
  if (isParked(turn)) return `${blockName(blocked)} until its code is put back`;
  if (blocked) return blockName(blocked);
  if (turn.asks.some((ask) => ask.kind === "breakpoint")) return "Paused until someone continues it";
  if (dueAt(turn)) return ["Due ", ago(turn.due_at)];
  const [first, ...more] = turn.waits;
  if (!first) return null;
  return [first.event ? waitName(first) : ["Sleeps, and wakes ", ago(first.until)], more.length > 0 && `, and ${more.length} more`];
}

export function awaitedNote(turn) {
  const what = awaited(turn);
  return what && h("div", { class: "awaited muted" }, what);
}
