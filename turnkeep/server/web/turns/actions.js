// What a person can do to a turn or a session, and the dialogs that ask first.

import { post } from "../api.js";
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

/** Prompts for one line and passes it to `act`. On an error it stays open. `kept` is a draft. */
function prompt({ title, hint, label, value = "", required = false, verb, kind = "primary", kept }, act) {
  const oninput = () => kept?.save(input.value);
  const input = h("input", { type: "text", value: kept?.load() ?? value, required, oninput });
  const problem = h("p", { class: "notice bad", role: "alert" });
  const submit = h("button", { class: `btn ${kind}` }, verb);
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      await act(input.value.trim() || null);
      kept?.drop();
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
    }
    submit.disabled = false;
  }
  const close = () => dialog.close();
  const dialog = h(
    "dialog",
    { class: "prompt", "aria-label": title },
    h(
      "form",
      { onsubmit },
      h("h2", {}, title),
      h("p", { class: "muted" }, hint),
      h("label", {}, label, input),
      problem,
      h("div", { class: "buttons" }, button("Back", close), submit),
    ),
  );
  addEventListener("hashchange", close);
  dialog.addEventListener("close", () => {
    removeEventListener("hashchange", close);
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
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

export function compact(session, refresh) {
  const options = {
    title: "Compact this session",
    hint: "The model will read a summary in place of the older messages. The history keeps them all.",
    label: "What the summary must keep (optional)",
    verb: "Compact now",
  };
  prompt(options, async (focus) => {
    const done = await post("/compactions", { session, focus });
    if (done.status === "failed") throw new Error(done.reason);
    const sizes = `Compacted from ${count(done.tokens_before)} to ${count(done.tokens_after)} tokens.`;
    toast(done.status === "noop" ? `Nothing changed: ${done.reason}` : sizes);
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
  const stop = turn.asks.find((ask) => ask.kind === "breakpoint");
  async function resume(step) {
    const receipt = await post(askPath(stop.id, "/resume"), { step });
    if (receipt.status === "pending") toast("Saved. The turn goes on when a worker is up.");
    refresh();
  }
  async function pause() {
    await post(turnPath(turn.id, "/pause"));
    refresh();
  }
  const resumes = stop && can(me, "approver");
  return [
    resumes && button("Step", () => resume(true), "primary"),
    resumes && button("Continue", () => resume(false)),
    !stop && !turn.stopping && can(me, "sender") && button("Pause", pause),
    can(me, "sender") && button("Cancel…", () => cancel(turn, me, refresh), "danger"),
  ].filter(Boolean);
}
