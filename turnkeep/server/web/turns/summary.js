// The top of a turn's page: what it is, what it cost, and why it is not moving.

import { badge, h } from "../dom.js";
import { ago, count, duration } from "../format.js";
import { stringify } from "../json.js";
import { askHref, sessionHref, turnHref } from "../links.js";
import { dueAt, isParked, moment, waitName } from "./flows.js";
import { costOf, figures, plural, titleOf, tokensOf } from "./pieces.js";

const MOST_WAITS = 5;
const BLOCKS = {
  queued: "Waiting for its session",
  no_worker: "No worker is running",
  retrying: "Retrying",
  paused: "Paused in Temporal",
  store_behind: "The store is behind",
};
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
      { class: "chip", href: `#/turns?${new URLSearchParams({ label: `${key}=${value}` })}` },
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
      badge(turn.status),
      h("span", {}, "in ", h("a", { href: sessionHref(turn.session) }, turn.session)),
      h("span", {}, turn.by ? `sent by ${turn.by} ` : "sent ", ago(turn.created_at)),
      turn.parent ? h("a", { href: turnHref(turn.parent) }, "Parent turn") : null,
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

function notice(kind, title, detail, href, label) {
  const words = h("div", {}, h("b", {}, title), detail ? h("p", {}, detail) : null);
  return h(
    "div",
    { class: `notice ${kind}` },
    words,
    href ? h("a", { class: "btn", href }, label) : null,
  );
}

function askNotice(ask) {
  const args = Object.keys(ask.args).length ? stringify(ask.args) : null;
  return notice("warn", ASKS[ask.kind](ask), ask.detail ?? args, askHref(ask.id), "Open in inbox");
}

function waitNotice(wait) {
  return notice("", [waitName(wait), wait.until && [" until ", moment(wait.until)]]);
}

const parkedNotice = (turn) =>
  h("div", { class: "notice warn" }, h("div", {}, h("b", {}, "Parked"), h("p", { class: "why-parked" }, turn.blocked.detail)));

export function notices(turn) {
  const { blocked, error, limit, status, finish, merged_into: merged, asks, waits } = turn;
  const ending = limit
    ? `Stopped by the ${limit} limit`
    : status === "failed"
      ? "Failed"
      : "Cancelled";
  return [
    isParked(turn) && parkedNotice(turn),
    blocked &&
      !isParked(turn) &&
      notice(
        "warn",
        BLOCKS[blocked.reason],
        blocked.detail,
        blocked.behind && turnHref(blocked.behind),
        "Open that turn",
      ),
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
    dueAt(turn) && notice("", ["Due at ", moment(turn.due_at)]),
    ...waits.slice(0, MOST_WAITS).map(waitNotice),
    waits.length > MOST_WAITS && notice("", `And ${plural(waits.length - MOST_WAITS, "more wait")}`),
    ...asks.map(askNotice),
  ];
}
