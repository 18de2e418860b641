// What the inbox's list says about one ask.

import { badge, h } from "../dom.js";
import { ago } from "../format.js";
import { wanted } from "./answer.js";
import { DECIDED } from "./standing.js";
import { KINDS, titleOf, visible } from "./text.js";

const LABELS = 3;

export function summary(row) {
  const labels = Object.entries(row.labels);
  const flags = [
    row.pending && badge("waiting", `${DECIDED[row.pending.verdict]}, waiting for a worker`),
    row.may_decide && badge("ok", "Yours to decide"),
    row.was_refused && !row.pending && badge("failed", "A decision was refused"),
    row.preview_changed && badge("waiting", "Preview changed"),
    row.preview_failed && badge("failed", "Preview failed"),
    wanted(row) && badge("queued", wanted(row)),
    row.escalated && badge("escalated", "Escalated"),
    row.has_later_messages && badge("waiting", "New message"),
    row.has_late_result && badge("ok", "Result came late"),
    row.quorum > 1 && !row.pending && badge("queued", `${row.votes} of ${row.quorum} votes`),
    ...labels.slice(0, LABELS).map(([name, value]) => h("span", { class: "tag" }, visible(`${name}: ${value}`))),
    labels.length > LABELS && h("span", { class: "tag" }, `${labels.length - LABELS} more`),
  ].filter(Boolean);
  return [
    h("div", { class: "line" }, h("b", {}, visible(row.kind === "unknown_outcome" ? row.tool : titleOf(row))), badge(row.kind, KINDS[row.kind])),
    h("div", { class: "line" }, h("span", {}, visible(row.gist))),
    h("div", { class: "line muted" },
      h("span", {}, visible(row.session)),
      row.expires_at && !row.pending ? h("span", { class: "due" }, "Expires ", ago(row.expires_at)) : ago(row.opened_at)),
    flags.length > 0 && h("div", { class: "flags" }, flags),
  ];
}
