// The top of a turn's page: what it is, what it cost, and why it is not moving.

import { h } from "../dom.js";
import { ago, count, duration } from "../format.js";
import { stringify } from "../json.js";
import { askHref, hrefOf, sessionHref, turnHref } from "../links.js";
import { costOf, figures, plural, statusBadge, STOPPING, titleOf, tokensOf } from "./pieces.js";
import { blockName, dueAt, moment, waitName } from "./waiting.js";

const MOST_WAITS = 5;
const ASKS = {
  approval: (ask) => `${ask.tool} needs approval`,
  question: (ask) => `${ask.agent} has a question`,
  unknown_outcome: (ask) => `Did ${ask.tool} happen?`,
  breakpoint: (ask) => `Paused before ${ask.tool ?? `${ask.agent}'s next model call`}`,
};

export function heading(turn) {
  const labels = Object.entries(turn.labels).map(([key, value]) =>
    h(
      "a",
      { class: "chip", href: hrefOf("turns", { label: `${key}=${value}` }) },
      `${key}=${value}`,
    ),
  );
  return [
    h(
      "nav",
      { class: "crumbs", "aria-label": "Breadcrumb" },
      h("a", { href: "#/turns" }, "Turns"),
      h("span", { class: "mono" }, turn.id),
    ),
    h("h1", { class: "page-title" }, titleOf(turn)),
    h(
      "p",
      { class: "facts" },
      statusBadge(turn),
      h("span", {}, "in ", h("a", { href: sessionHref(turn.session) }, turn.session)),
      h("span", {}, turn.by ? `sent by ${turn.by} ` : "sent ", ago(turn.created_at)),
      turn.parent ? h("a", { href: turnHref(turn.parent) }, "Parent turn") : null,
      turn.retry_of ? h("a", { href: turnHref(turn.retry_of) }, "A retry of an earlier turn") : null,
      ...labels,
    ),
  ];
}

export function totals({ turn, now }) {
  const { usage } = turn;
  const end = turn.ended_at ? Date.parse(turn.ended_at) : now;
  const unpriced = usage.unpriced_requests
    ? `${plural(usage.unpriced_requests, "request")} with no price`
    : null;
  return figures([
    ["Agent", turn.agent ?? "–"],
    [
      turn.ended_at ? "Took" : "Open for",
      duration(Math.max(0, end - Date.parse(turn.created_at)) / 1000),
    ],
    ["Steps", count(turn.steps), plural(usage.requests, "model request")],
    [
      "Tokens",
      count(tokensOf(usage)),
      `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`,
    ],
    ["Cost", costOf(usage), unpriced],
  ]);
}

/** Such a detail may scroll, which the keyboard must be able to do. */
const isLong = (detail) => detail.length > 120 || detail.includes("\n");

export function notice(kind, title, detail, href, label) {
  const words = h("div", {}, h("b", {}, title), detail ? h("p", { tabindex: isLong(detail) ? 0 : null }, detail) : null);
  return h(
    "div",
    { class: `notice ${kind}` },
    words,
    href ? h("a", { class: "btn", href }, label) : null,
  );
}

function askNotice(ask) {
  const args = Object.keys(ask.args).length ? stringify(ask.args) : null;
  return notice("warn", ASKS[ask.kind](ask), ask.detail ?? (ask.preview_kind === "text" ? ask.preview : args), askHref(ask.id), "Open in inbox");
}

function waitNotice(wait) {
  return notice("", [waitName(wait), wait.until && [" until ", moment(wait.until)]]);
}

function blockedNotice(blocked) {
  const other = blocked.subagent ?? blocked.behind;
  const label = blocked.subagent ? "Open that sub-agent" : "Open that turn";
  const node = notice("warn", blockName(blocked), blocked.detail, other && turnHref(other), label);
  node.querySelector("p").classList.toggle("why-parked", blocked.code_changed);
  return node;
}

function stoppingNotice({ action, by, at, reason, waits_for: awaited }) {
  const asked = by || at ? ["Asked", by && ` by ${by}`, at && [" ", ago(at)], reason ? `: “${reason}”. ` : ". "] : [];
  return notice("warn", STOPPING[action], [...asked, `It waits for ${awaited}.`]);
}

export function notices(turn) {
  const { blocked, error, limit, status, finish, merged_into: merged, stopping } = turn;
  // A cancel withdraws these, so nobody should be sent to act on them.
  const cancelling = stopping?.action === "cancel";
  const { asks, waits } = cancelling ? { asks: [], waits: [] } : turn;
  const ending = limit
    ? `Stopped by the ${limit} limit`
    : status === "failed"
      ? "Failed"
      : "Cancelled";
  return [
    stopping && stoppingNotice(stopping),
    blocked && blockedNotice(blocked),
    error && notice(status === "failed" ? "bad" : "", ending, error),
    finish === "length" && notice("warn", "The model's last reply was cut off"),
    finish === "refused" && notice("warn", "The model refused"),
    merged &&
      notice(
        "",
        "This message joined a turn that was running",
        null,
        turnHref(merged),
        "Open that turn",
      ),
    !cancelling && dueAt(turn) && notice("", ["Due at ", moment(turn.due_at)]),
    ...waits.slice(0, MOST_WAITS).map(waitNotice),
    waits.length > MOST_WAITS && notice("", `And ${plural(waits.length - MOST_WAITS, "more wait")}`),
    ...asks.map(askNotice),
  ];
}
