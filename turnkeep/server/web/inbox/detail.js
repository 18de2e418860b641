// One ask, kept live. Only the parts that changed are drawn again.

import { get, isOutage } from "../api.js";
import { openAsks } from "../asks.js";
import { empty, h, put } from "../dom.js";
import { stringify } from "../json.js";
import { askPath } from "../links.js";
import * as sections from "./sections.js";
import { DecisionForm } from "./decision.js";
import { preview } from "./preview.js";

// A tool's result fires no inbox event, so it is polled for.
const POLL_SECONDS = { first: 0.3, last: 5 };

/** Forms by user and ask, so that typed text survives navigation or a new sign-in. */
const drafts = new Map();

function part(tag = "div") {
  const element = h(tag, { class: "part" });
  let drawn;
  element.draw = (from, children) => {
    if (drawn !== (drawn = stringify(from))) put(element, children());
  };
  return element;
}

export function detail(id, me, signal) {
  const root = h("article", { class: "card ask", "aria-label": "Ask", tabindex: -1 });
  const [header, lead, effect, subject, outcome, controls, policy, background] = ["header", ...Array(7)].map(part);
  const layout = [header, h("div", { class: "ask-body" },
    h("div", { class: "ask-main" }, lead, effect, subject, outcome, controls), h("aside", {}, policy, background))];
  const path = askPath(id);
  const key = stringify([me.name, id]);
  let context, contextOf, timer, reading, stale;
  let pause = POLL_SECONDS.first;

  function draw(ask) {
    const open = ask.status === "open";
    if (open && !drafts.has(key)) drafts.set(key, new DecisionForm(ask, me));
    const form = drafts.get(key);
    const editable = open && form.editor && !context.bar;
    const hadFocus = root.contains(document.activeElement);
    if (open) form.ondecided = refresh;
    else form?.forget();
    header.draw([ask.status, ask.escalated], () => sections.header(ask));
    lead.draw([ask.status, ask.later_messages, ask.late_result, ask.digest, ask.detail, ask.pending_decisions], () => sections.lead(ask, context));
    effect.draw(ask.version, () => preview(ask));
    subject.draw(editable || [ask.digest], () => (editable ? form.editor.element : sections.args(ask)));
    outcome.draw([ask.status, ask.decisions, context.result], () => sections.outcome(ask, context));
    policy.draw([ask.status, ask.escalated, ask.decisions], () => sections.policySection(ask));
    background.draw(true, () => sections.background(ask, context));
    controls.draw([open, !open && form?.sent], () => {
      if (open) return form.element;
      const unsent = form?.unsent ?? [];
      return unsent.length > 0 && h("section", { class: "notice" }, h("h3", {}, "You had typed this, and it was not used"), unsent);
    });
    if (open) form.update(ask, context.bar);
    if (!root.contains(header)) put(root, layout);
    if (hadFocus && !root.contains(document.activeElement)) root.focus({ preventScroll: true });
  }

  /** Reads and draws the ask. Returns whether it may still change. */
  async function read() {
    const ask = await get(path);
    const state = stringify([ask.status, ask.escalated]);
    const awaited = () => ask.status !== "open" && ask.position != null && !context.result;
    if (state !== contextOf) pause = POLL_SECONDS.first;
    if (state !== contextOf || awaited()) context = await get(`${path}/context`);
    contextOf = state;
    if (!signal.aborted) draw(ask);
    return ask.status === "open" || awaited();
  }

  async function refresh() {
    stale = true;
    if (reading || signal.aborted) return;
    clearTimeout(timer);
    [reading, stale] = [true, false];
    let more = true;
    try {
      more = await read();
    } catch (error) {
      if (error.status === undefined) throw error;
      more = isOutage(error);
      if (!more) put(root, empty(error.status === 404 ? "There is no such ask" : "This ask cannot be shown", error.message));
    } finally {
      reading = false;
    }
    pause = Math.min(pause * 1.5, POLL_SECONDS.last);
    if (stale || more) timer = setTimeout(refresh, stale ? 0 : pause * 1000);
  }

  openAsks.addEventListener("change", refresh, { signal });
  signal.addEventListener("abort", () => drafts.get(key)?.forget());
  refresh();
  return root;
}
