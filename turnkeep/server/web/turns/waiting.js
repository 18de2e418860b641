// What a turn waits for, and why it is not moving, in plain words.

import { h } from "../dom.js";
import { ago } from "../format.js";
import { STOPPING } from "./pieces.js";

const isFrontEnd = (wait) => wait.event === `turnkeep:call:${wait.call}`;

export function waitName(wait) {
  if (!wait.event) return "Sleeps";
  return `Waits for ${isFrontEnd(wait) ? `the front end's ${wait.tool}` : `event ${wait.event}`}`;
}

export const moment = (iso) => [new Date(iso).toLocaleString(), " (", ago(iso), ")"];

/** When a delayed turn is due, until it has joined its session's queue. */
export const dueAt = (turn) => (turn.status === "queued" && turn.waiting_for ? turn.due_at : null);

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
  if (blocked?.code_changed) return `${blockName(blocked)} until its code is put back`;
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
