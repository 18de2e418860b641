// The timeline of a turn, drawn to scale.

import { h } from "../dom.js";
import { duration } from "../format.js";
import { lanesOf, spanOf } from "./lanes.js";
import { region } from "./live.js";
import { plural } from "./pieces.js";
import { timeScale } from "./scale.js";

const KINDS = {
  model: "Model",
  tool: "Tool",
  wait: "Waiting for a person",
  timer: "Waiting for a time or an event",
  parked: "Not moving",
  subagent: "Sub-agent",
  compaction: "Compaction",
  queue: "Queued",
};
const percent = (share) => `${(share * 100).toFixed(3)}%`;
const took = ({ start, end, untimed }) => duration(untimed ? null : (end - start) / 1000);

function place(span, { at }) {
  return { left: percent(at(span.start)), width: percent(at(span.end) - at(span.start)) };
}

/** A step that spans a wait, as a delegation can, was idle for that long. */
function workOf(lanes) {
  const waits = lanes.filter((lane) => ["wait", "timer"].includes(lane.kind));
  const spansWait = (lane) =>
    !lane.open && waits.some((wait) => lane.start <= wait.start && wait.end <= lane.end);
  return lanes.filter(
    (lane) => ["model", "round", "tool", "compaction"].includes(lane.kind) && !spansWait(lane),
  );
}

function row(lane, scale, onFork) {
  const name = lane.href ? h("a", { href: lane.href }, lane.label) : h("b", {}, lane.label);
  const note = h("span", { class: lane.trouble ? "is-error" : "muted" }, lane.note ?? "");
  const bar = h("span", {
    class: `span kind-${lane.kind}${lane.open ? " ongoing" : ""}${lane.trouble ? " trouble" : ""}`,
    style: place(lane, scale),
    title: new Date(lane.start).toLocaleString() + (lane.untimed ? "" : `, for ${took(lane)}`),
  });
  const folds = scale.folds.map((gap) => h("span", { class: "fold", style: place(gap, scale) }));
  const forks = onFork && lane.checkpoint;
  const onclick = () => onFork(lane.session, lane.checkpoint);
  const label = `Fork after ${lane.label}, checkpoint ${lane.checkpoint}`;
  const node = h(
    "li",
    { class: `lane lane-${lane.kind}`, "aria-level": lane.depth + 1 },
    h(
      "div",
      { class: "lane-name", title: `${lane.label} ${lane.note ?? ""}` },
      h("i", { class: `swatch kind-${lane.kind}`, role: "img", "aria-label": KINDS[lane.kind] }),
      name,
      note,
      lane.task ? h("span", { class: "task", title: lane.task }, lane.task) : null,
    ),
    h("div", { class: "track" }, ...folds, bar),
    h("span", { class: "took" }, took(lane)),
    forks
      ? h("button", { type: "button", class: "fork", "aria-label": label, onclick }, "Fork")
      : null,
    lane.retries?.length ? retries(lane.retries) : null,
  );
  node.style.setProperty("--depth", lane.depth);
  return node;
}

function retries(errors) {
  const reasons = h("ol", {}, ...errors.map((error) => h("li", {}, error)));
  return h(
    "details",
    { class: "retries" },
    h("summary", {}, plural(errors.length, "failed attempt")),
    reasons,
  );
}

function axis(span, scale) {
  const folds = scale.folds.map((gap) =>
    h("span", { class: "fold", style: place(gap, scale) }, took(gap)),
  );
  const ticks = scale.ticks.map(({ x, time }) =>
    h(
      "span",
      { class: "tick", style: { left: percent(x) } },
      took({ start: span.start, end: time }),
    ),
  );
  const from = h("span", { class: "lane-name" }, `From ${new Date(span.start).toLocaleString()}`);
  return h(
    "div",
    { class: "lane axis" },
    from,
    h("div", { class: "track" }, ...ticks, ...folds),
    h("span", { class: "took" }, took(span)),
  );
}

/** `onFork(session, checkpoint)` is null for those who may not fork. */
export function timeline(onFork) {
  let last;
  const shorten = Object.assign(h("input", { type: "checkbox", onchange: () => show(last) }), {
    checked: true,
  });
  const option = h("label", { class: "option" }, shorten, "Shorten long waits");
  const chart = region(({ lanes, span, fold }) => {
    const scale = timeScale(span.start, span.end, workOf(lanes), { fold });
    option.hidden = !scale.foldable;
    const keys = Object.entries(KINDS)
      .filter(([kind]) => lanes.some((lane) => lane.kind === kind))
      .map(([kind, name]) => h("li", {}, h("i", { class: `swatch kind-${kind}` }), name));
    // A flow's rounds only mark where it was at work: its calls are the rows.
    const rows = lanes.filter((lane) => lane.kind !== "round");
    return [
      axis(span, scale),
      h("ol", { class: "lanes" }, ...rows.map((lane) => row(lane, scale, onFork))),
      h("ul", { class: "legend" }, ...keys),
    ];
  });
  function show(history) {
    last = history;
    const now = Date.now();
    const lanes = lanesOf(history, now);
    const span = spanOf(history.turn, now);
    span.end = Math.max(span.end, ...lanes.map((lane) => lane.end));
    chart.show({ lanes, span, fold: shorten.checked });
  }
  return { node: h("div", { class: "timeline" }, option, chart.node), show };
}
