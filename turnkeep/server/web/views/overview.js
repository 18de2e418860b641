// The overview: turns by status, waiting times and spend.

import { get } from "../api.js";
import { columnChart } from "../charts/columns.js";
import { empty, h } from "../dom.js";
import { count, duration, money } from "../format.js";
import { keepFresh, region } from "../turns/live.js";
import { costOf, figures, panel, plural, table } from "../turns/pieces.js";

const RANGES = new Map([
  [1, "1 hour"],
  [24, "24 hours"],
  [168, "7 days"],
  [720, "30 days"],
]);
const MOST_HOURS = 24 * 90;
const STATUSES = ["completed", "running", "waiting", "queued", "cancelled", "failed"];
const sum = (values) => values.reduce((a, b) => a + b, 0);

function overTime(buckets, hours, values) {
  const [day, time] = [
    { month: "short", day: "numeric" },
    { hour: "numeric", minute: "2-digit" },
  ];
  return buckets.map((bucket, at) => {
    const start = new Date(bucket.start);
    const tick = at % 6 === 2 ? start.toLocaleString([], hours > 24 ? day : time) : null;
    return { label: start.toLocaleString([], { ...day, ...time }), tick, values: values(bucket) };
  });
}

function headline({ turns_by_status: turns, buckets, waits, unpriced_requests: unpriced, ...data }) {
  const oldest = data.oldest_ask_seconds;
  const [cost, tokens] = ["cost", "tokens"].map((name) => sum(buckets.map((each) => each[name])));
  return figures([
    [
      "Turns",
      h("a", { href: "#/turns" }, count(sum(Object.values(turns)))),
      [
        `${count(turns.failed ?? 0)} failed`,
        data.sleeping_turns && `${count(data.sleeping_turns)} waiting for a time or an event`,
        data.delayed_turns && `${count(data.delayed_turns)} not due yet`,
      ].filter(Boolean).join(", "),
    ],
    [
      "Open asks",
      h("a", { href: "#/inbox" }, count(data.open_asks)),
      oldest === null ? "now" : `now; the oldest for ${duration(oldest)}`,
    ],
    [
      "Median wait",
      waits.p50 === null ? "–" : duration(waits.p50),
      waits.p95 === null ? "no ask closed in this time" : `95% within ${duration(waits.p95)}`,
    ],
    [
      "Spend",
      h("a", { href: "#/usage" }, costOf({ cost, unpriced_requests: unpriced })),
      `${count(tokens)} tokens${unpriced ? `; leaves out ${plural(unpriced, "request")} with no known price` : ""}`,
    ],
    [
      "Workers",
      h("span", { class: data.workers ? "" : "is-error" }, count(data.workers)),
      data.workers ? "up now" : "no turn can run",
    ],
  ]);
}

function byAgent(agents, measure) {
  if (!agents.length) return h("p", { class: "muted" }, "No agent has run in this time.");
  const most = Math.max(...agents.map((each) => each[measure])) || 1;
  const share = (each) =>
    h("span", { class: "share fill-accent", style: { width: `${(each[measure] / most) * 100}%` } });
  const columns = [
    ["Agent", (each) => each.agent, "name"],
    ["Share", share, "main minor"],
    ["Turns", (each) => count(each.turns), "number"],
    ["Tokens", (each) => count(each.tokens), "number"],
    ["Cost", costOf, "number"],
  ];
  return table(columns, agents);
}

function charts(data, hours) {
  const chart = (title, options) =>
    panel(title, columnChart({ title, across: "From", format: count, ...options }));
  // Models with no known price would leave a chart of dollars blank.
  const priced = data.buckets.some((bucket) => bucket.cost);
  const measure = priced ? "cost" : "tokens";
  return [
    data.truncated &&
      h(
        "p",
        { class: "notice warn" },
        "There was too much to count it all, so these figures are too low. Choose a shorter time.",
      ),
    headline(data),
    h(
      "div",
      { class: "chart-grid" },
      chart("Turns by status", {
        series: STATUSES.map((status) => ({ name: status, kind: status })),
        columns: overTime(data.buckets, hours, (bucket) =>
          STATUSES.map((status) => bucket.turns[status] ?? 0),
        ),
      }),
      chart("How long asks waited", {
        across: "Wait",
        series: [{ name: "asks", kind: "waiting" }],
        columns: data.waits.histogram.map((bar) => ({
          label: bar.label,
          tick: bar.label.replace(/ |in$|ay$/g, ""),
          values: [bar.count],
        })),
      }),
      chart(priced ? "Spend" : "Spend in tokens", {
        series: [{ name: measure, kind: "accent" }],
        columns: overTime(data.buckets, hours, (bucket) => [bucket[measure]]),
        format: priced ? money : count,
        whole: !priced,
      }),
      panel("Spend by agent", byAgent(data.spend_by_agent, measure)),
    ),
  ];
}

export default async function overviewView(root, { query, signal }) {
  const hours = Number(query.get("hours") || 24);
  if (!Number.isInteger(hours) || hours < 1 || hours > MOST_HOURS) {
    const notice = empty("The overview cannot show that time", `Give whole hours, from 1 to ${count(MOST_HOURS)}.`);
    notice.append(h("a", { href: "#/overview" }, "Show 24 hours"));
    return root.append(notice);
  }
  const offered = new Map([[hours, `${hours} hours`], ...RANGES]);
  const range = ([value, name]) =>
    h("a", { href: `#/overview?hours=${value}`, "aria-current": String(value === hours) }, name);
  const ranges = h(
    "nav",
    { class: "segments", "aria-label": "Time range" },
    [...offered].sort(([a], [b]) => a - b).map(range),
  );
  const body = region((data) => charts(data, hours));
  const page = h(
    "div",
    { class: "sheet" },
    h("div", { class: "filters" }, h("h1", { class: "page-title" }, "Overview"), ranges),
    body.node,
  );
  root.append(page);
  await keepFresh(page, async () => body.show(await get("/overview", { hours })), signal, {
    seconds: 15,
  });
}
