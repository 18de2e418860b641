// One ask, kept live. Only the parts that changed are drawn again.

import { get, isOutage } from "../api.js";
import { openAsks } from "../asks.js";
import { empty, h, put } from "../dom.js";
import { stringify } from "../json.js";
import { askPath } from "../links.js";
import * as sections from "./sections.js";
import { DecisionForm } from "./decision.js";
import { preview } from "./preview.js";
import { standingNotices } from "./standing.js";

// A tool's result fires no inbox event, so it is polled for.
const POLL_SECONDS = { first: 0.3, last: 5 };

/** Forms by user and ask, so that typed text survives navigation or a new sign-in. */
const drafts = new Map();

/** An element whose `draw(from, children)` does nothing while `from` stays the same. */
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
  const header = part("header");
  const [stands, lead, effect, subject, outcome, terms, controls, background] = Array.from({ length: 8 }, () => part());
  stands.setAttribute("aria-live", "polite");
  const layout = [header, h("div", { class: "ask-body" },
    h("div", { class: "ask-main" }, stands, lead, effect, subject, outcome, terms, controls),
    h("div", { class: "ask-side" }, background))];
  const path = askPath(id);
  const key = stringify([me.name, id]);
  let context, contextOf, timer, reading, stale;
  let pause = POLL_SECONDS.first;
  // The form has itself said why this person's last decision failed.
  let wasTold = false;
  let decisionsAnswered = 0;

  function draw(ask, standing) {
    const isOpen = ask.status === "open";
    if (isOpen && !drafts.has(key)) drafts.set(key, new DecisionForm(ask, me));
    const form = drafts.get(key);
    const isSaved = standing.status === "pending" || ask.pending_decisions.some((made) => made.by === me.name);
    // A worker answers in a moment, and a refusal should find the form as it was left.
    const isSending = standing.waits_for !== "worker" && Boolean(form?.busy);
    const showsForm = isOpen && !standing.cancelling && (!isSaved || isSending);
    // The ask's preview and arguments are from before that edit.
    const isEdited = !showsForm && ask.pending_decisions.some((made) => made.args);
    const editable = showsForm && form.editor && !context.bar;
    const hadFocus = root.contains(document.activeElement);
    const refusals = standing.refusals.filter(({ by }) => !(wasTold && by === me.name));
    const pending = isSending ? [] : ask.pending_decisions;
    if (isOpen) {
      form.ondecided = () => {
        wasTold = !form.sent;
        decisionsAnswered += 1;
        refresh();
      };
    } else form?.forget();
    header.draw([ask.status, ask.escalated, showsForm, standing.status], () => sections.header(ask, standing.status === "pending" && !showsForm));
    stands.draw([ask.status, standing, refusals, pending], () => standingNotices({ ...ask, pending_decisions: pending }, { ...standing, refusals }));
    lead.draw([ask.status, ask.later_messages, ask.late_result, ask.digest, ask.detail], () => sections.lead(ask, context));
    effect.draw([ask.version, ask.status, isEdited], () => !isEdited && preview(ask));
    subject.draw(editable || [ask.digest, isEdited], () => (editable ? form.editor.element : sections.args(ask, isEdited)));
    outcome.draw([ask.status, ask.decisions, standing.result], () => sections.outcome(ask, standing));
    terms.draw([standing.status, ask.escalated, ask.decisions], () => sections.terms(ask, standing.status === "open"));
    background.draw(true, () => sections.background(ask, context));
    controls.draw([showsForm, isOpen, !isOpen && form?.sent], () => {
      if (isOpen) return showsForm && form.element;
      const unsent = form?.unsent ?? [];
      return unsent.length > 0 && h("section", { class: "notice" }, h("h3", {}, "You had typed this, and it was not used"), unsent);
    });
    if (isOpen) form.update(ask, context.bar);
    if (!root.contains(header)) put(root, layout);
    // The focus also brings the top into view, which is where the page says what came of a decision.
    if (hadFocus && !root.contains(document.activeElement)) root.focus({ preventScroll: stands.getBoundingClientRect().top >= 0 });
  }

  /** Reads and draws the ask. Returns whether it may still change. */
  async function read() {
    const answeredBefore = decisionsAnswered;
    const [ask, standing] = await Promise.all([get(path), get(`${path}/standing`)]);
    // It changed between the two answers.
    if (ask.status !== standing.status.replace("pending", "open")) return (stale = true);
    ask.escalated ||= ask.status === "open" && standing.escalated;
    const state = stringify([ask.status, ask.escalated]);
    if (state !== contextOf) {
      pause = POLL_SECONDS.first;
      context = await get(`${path}/context`);
    }
    contextOf = state;
    // What was read may be from before a decision's answer.
    if (decisionsAnswered !== answeredBefore) return (stale = true);
    if (!signal.aborted) draw(ask, standing);
    return ask.status === "open" || standing.waits_for != null;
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
