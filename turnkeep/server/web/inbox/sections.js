// The read-only sections of an ask: its policy, what led to it, and its outcome.

import { badge, h } from "../dom.js";
import { ago } from "../format.js";
import { parse } from "../json.js";
import { sessionHref, turnHref } from "../links.js";
import { builtin, unlessSecret } from "../turns/flows.js";
import { diff, readOnly } from "./editor.js";
import { KINDS, either, inline, plain, titleOf, visible, votersOf } from "./text.js";

const VERDICTS = { approve: "approved", deny: "denied", answer: "answered", resume: "continued" };
const OUTCOMES = { happened: "said it happened", did_not_happen: "said it did not happen", retry: "ran it again" };
const FOLD_CHARS = 240;

const section = (title, ...children) => h("section", {}, h("h3", {}, title), children);
const link = (href, text) => h("a", { href }, text);
const quote = (text) => h("blockquote", {}, visible(text));

const folded = (text) =>
  text.length <= FOLD_CHARS
    ? h("p", {}, visible(text))
    : h("details", { class: "folded" }, h("summary", {}, visible(`${text.slice(0, FOLD_CHARS)}…`)), visible(text));

/** The model's arguments need not be JSON. */
function gist(args) {
  try {
    return inline(parse(args));
  } catch {
    return args;
  }
}

function ending(ask) {
  if (ask.status !== "decided") return badge("cancelled", ask.status);
  const { verdict } = ask.decisions.at(-1);
  return badge(verdict === "deny" ? "denied" : "decided", VERDICTS[verdict] ?? "resolved");
}

export const header = (ask, isPending) => [
  h("div", { class: "heading" },
    h("h2", {}, visible(titleOf(ask))),
    badge(ask.kind, KINDS[ask.kind]),
    isPending && badge("waiting", "Waiting for a worker"),
    ask.status === "open" ? ask.escalated && badge("escalated", "Escalated") : ending(ask)),
  ask.description && ask.kind !== "question" && h("div", { class: "description" }, folded(ask.description)),
  h("p", { class: "muted" },
    ask.agent, " asked ", ago(ask.opened_at), " in ", link(sessionHref(ask.session), visible(ask.session)),
    " · ", link(turnHref(ask.turn), "See the whole turn"),
    ask.parents.length > 0 && [" · ", link(turnHref(ask.parents.at(-1)), "See the turn that started it")]),
];

export const lead = (ask, { request }) => [
  request && section(ask.requested_by ? [visible(ask.requested_by), " wrote"] : "The request", h("blockquote", {}, folded(request))),
  ask.later_messages.length > 0 && h("section", { class: "notice urgent later" },
    h("h3", {}, ask.status === "open" ? "Sent since, and not yet read by the agent" : "Sent since"),
    ask.later_messages.map((later) => [
      h("p", {}, visible(later.text)),
      h("p", { class: "muted" }, later.by && [visible(later.by), ", "], ago(later.sent_at)),
    ])),
  ask.tool && ["approval", "breakpoint"].includes(ask.kind) && ask.detail && h("p", { class: "notice urgent" }, visible(ask.detail)),
  ask.kind === "question" && section("The question", quote(ask.args.question ?? ask.detail)),
  ask.kind === "breakpoint" && !ask.tool && ask.detail && section("What the model reads next", folded(ask.detail)),
  ask.kind === "unknown_outcome" && h("section", { class: "notice" },
    h("h3", {}, "This was started, and no result came back in time"),
    ask.status === "open" && h("p", {}, "Look in the system that it acts on, then say what you found."),
    h("p", { class: "muted" }, visible(ask.detail ?? "")),
    h("p", { class: "muted" }, "Reference to look for: ", h("code", {}, ask.call))),
  ask.late_result && h("section", { class: "notice urgent" },
    h("h3", {}, "A result came after all ", badge(ask.late_result.status)),
    folded(ask.late_result.text),
    ask.late_result.status === "ok" && h("p", { class: "muted" }, "So it happened, and it will not be run again.")),
  ask.original_args && diff(ask.edited_by ? ["Changed by ", visible(ask.edited_by), " from what the agent asked for"] : "Changed from what the agent asked for", ask.original_args, ask.args),
];

export const args = (ask, isEdited) =>
  ask.tool && ask.kind !== "question" && section(isEdited ? "Arguments before the changes" : "Arguments", readOnly(ask.args, ask.parameters));

function decision(made, counts, isVote) {
  if (!isVote) return h("li", {}, h("b", {}, visible(made.by)), " edited the arguments, which is not a vote");
  const did = OUTCOMES[made.outcome] ?? (made.step ? "took one step" : VERDICTS[made.verdict]);
  const words = made.note ?? made.reason ?? made.text ?? made.result;
  return h("li", {},
    h("b", {}, visible(made.by)), ` ${did}`, made.args && " with changes",
    made.remember && " for the rest of the session",
    h("span", { class: "muted" }, " ", ago(made.at), !counts && " (no longer counts)"),
    words != null && quote(unlessSecret(plain(words))));
}

export const outcome = (ask, { result }) => [
  ask.decisions.length > 0 && section(ask.status === "decided" ? "Decision" : "Votes so far",
    h("ul", { class: "decisions" }, ask.decisions.map((made, at) => decision(made, at >= ask.counted_from, !ask.unconfirmed.includes(at))))),
  result && section(["Result ", badge(result.status)], h("div", { class: "result mono" }, folded(unlessSecret(result.text)))),
];

const pairs = (rows) =>
  h("dl", { class: "pairs" }, rows.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));

const moment = (iso) => [ago(iso), " ", h("span", { class: "muted" }, `(${new Date(iso).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })})`)];

export function terms(ask, open) {
  const { policy } = ask;
  const roles = [...new Set([...policy.roles, ...(ask.escalated ? policy.escalate_to : [])])];
  const to = policy.escalate_to.length > 0 && `to ${either(policy.escalate_to)} `;
  const barred = policy.allow_self ? [] : [...new Set([ask.requested_by, ...ask.requesters].filter(Boolean))];
  return h("section", { class: "terms", "aria-label": "Terms" }, pairs([
    ["Who decides", [
      policy.roles.length ? `Approvers in ${either(roles)}` : "Any approver",
      barred.length > 0 && [", except ", visible(barred.join(", "))],
    ]],
    ["Votes", policy.quorum > 1 && `${votersOf(ask).size} of ${policy.quorum}${open ? "; an edit restarts the count" : ""}`],
    [ask.escalated ? "Escalated" : "Escalates", (open || ask.escalated) && ask.escalates_at && [to, ago(ask.escalates_at)]],
    ["Deadline", (open || ask.status === "expired") && (ask.expires_at ? moment(ask.expires_at) : "None")],
  ]));
}

function step(entry, _, entries) {
  const ofFlow = entries.some((each) => each.is_flow && each.agent === entry.agent);
  const callText = ({ tool, args }) => {
    const known = ofFlow && builtin(tool, args);
    return known ? `${known.does} ${known.gist}` : `${tool}(${gist(args)})`;
  };
  const result = (ofFlow && entry.tool && builtin(entry.tool)?.did) || `${entry.tool} returned`;
  const who = { user: entry.by ?? "User", model: entry.agent, tool: result, compaction: "Summary" };
  return h("li", { "data-kind": entry.kind },
    h("b", {}, visible(who[entry.kind] ?? entry.kind)), " ", entry.status && entry.status !== "ok" && badge(entry.status),
    entry.edited && h("div", { class: "mono" }, folded(`Edited by ${entry.edited.by ?? "a person"} to: ${gist(entry.edited.args)}`)),
    entry.text && folded(unlessSecret(entry.text)),
    entry.calls.map((call) => h("div", { class: "mono muted" }, folded(callText(call)))));
}

export const background = (ask, { entries, earlier_calls: earlier }) => [
  Object.keys(ask.labels).length > 0 && section("Labels", pairs(Object.entries(ask.labels).map((pair) => pair.map(visible)))),
  entries.length > 0 && section("What led here", h("ol", { class: "trail" }, entries.map(step))),
  ask.tool && ask.kind !== "question" && section("Earlier calls in this session", earlier.length
    ? h("ol", { class: "trail" }, earlier.map((call) => h("li", {},
      badge(call.status), " ", h("span", { class: "muted" }, ago(call.at)),
      h("div", { class: "mono muted" }, folded(gist(call.args))), folded(call.result))))
    : h("p", { class: "muted" }, "No recent call of this tool.")),
];
