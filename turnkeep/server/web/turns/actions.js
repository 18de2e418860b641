// What a person can do to a turn or a session, and the dialogs that ask first.

import { post } from "../api.js";
import { formDialog } from "../dialog.js";
import { can, h, toast } from "../dom.js";
import { draft } from "../drafts.js";
import { count } from "../format.js";
import { askPath, sessionHref, turnHref, turnPath } from "../links.js";
import { isEnded } from "./pieces.js";

export function button(label, act, kind = "") {
  let busy = false;
  async function onclick() {
    if (busy) return;
    busy = true;
    try {
      await act();
    } catch (error) {
      toast(error.message, "bad");
    }
    busy = false;
  }
  return h("button", { type: "button", class: `btn ${kind}`, onclick }, label);
}

/** Prompts for one line and passes it to `act`. `kept` is a draft. */
function prompt({ label, value = "", required = false, kept, ...dialog }, act) {
  const oninput = () => kept?.save(input.value);
  const input = h("input", { type: "text", value: kept?.load() ?? value, required, oninput });
  formDialog({ ...dialog, fields: h("label", {}, label, input) }, async () => {
    await act(input.value.trim() || null);
    kept?.drop();
  });
  input.select();
}

/** With no checkpoint, forks the whole session. */
export function fork(session, at = null) {
  const suffix = Math.random().toString(36).slice(2, 6);
  const options = {
    title: at ? "Fork from this step" : "Fork this session",
    hint: "A new session gets the history up to here. Nothing that a tool did is undone.",
    label: "New session",
    value: `${session.split("/~sub/")[0]}-fork-${suffix}`,
    required: true,
    verb: "Create fork",
  };
  prompt(options, async (to) => {
    location.hash = sessionHref((await post("/forks", { session, at, to })).id);
  });
}

export function compact(session, me, refresh) {
  const options = {
    title: "Compact this session",
    hint: "The model will read a summary in place of the older messages. The history keeps them all.",
    label: "What the summary must keep (optional)",
    verb: "Compact now",
    kept: draft(me, ["compact", session]),
  };
  prompt(options, async (focus) => {
    const done = await post("/compactions", { session, focus });
    if (done.status === "failed") throw new Error(done.reason);
    const sizes = `Compacted from ${count(done.tokens_before)} to ${count(done.tokens_after)} tokens.`;
    toast(done.status === "noop" ? `It was not compacted. ${done.reason}` : sizes);
    refresh();
  });
}

function cancel(turn, me, refresh) {
  const options = {
    title: "Cancel this turn?",
    hint: "It stops with its sub-agents, and its open asks are withdrawn. Finished steps stay.",
    label: "Reason (optional)",
    verb: "Cancel turn",
    kind: "danger",
    kept: draft(me, ["cancel", turn.id]),
  };
  prompt(options, async (reason) => {
    await post(turnPath(turn.id, "/cancel"), { reason });
    refresh();
  });
}

/** Whether the turn is of a kind that can be retried. It must also be its session's last. */
export const isRetryable = (turn) =>
  ["failed", "cancelled"].includes(turn.status) &&
  turn.kind === "message" &&
  turn.error_code !== "rejected" &&
  Boolean(turn.started_at) &&
  !turn.parent;

export const retryButton = (turn) =>
  button(
    "Retry",
    async () => (location.hash = turnHref((await post(turnPath(turn.id, "/retry"))).id)),
    "primary",
  );

export function turnControls(turn, me, refresh) {
  if (isEnded(turn) || turn.stopping?.action === "cancel") return [];
  const stops = turn.asks.filter((ask) => ask.kind === "breakpoint");
  async function resume(step) {
    const receipts = await Promise.all(stops.map((stop) => post(askPath(stop.id, "/resume"), { step })));
    if (receipts.some((receipt) => receipt.status === "pending")) toast("Saved. The turn goes on when a worker is up.");
    refresh();
  }
  async function pause() {
    await post(turnPath(turn.id, "/pause"));
    refresh();
  }
  const resumes = stops.length > 0 && can(me, "approver");
  const all = stops.length > 1 ? " all" : "";
  return [
    resumes && button(`Step${all}`, () => resume(true), "primary"),
    resumes && button(`Continue${all}`, () => resume(false)),
    !stops.length && !turn.stopping && can(me, "sender") && button("Pause", pause),
    can(me, "sender") && button("Cancel…", () => cancel(turn, me, refresh), "danger"),
  ].filter(Boolean);
}
