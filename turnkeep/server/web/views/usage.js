// What model requests used and cost, and each tenant's budget.

import { get } from "../api.js";
import { empty, h } from "../dom.js";
import { count } from "../format.js";
import { hrefOf } from "../links.js";
import { budgets, tenantName } from "../reports/budgets.js";
import { choice, dayStart, field, filterForm } from "../reports/filters.js";
import { keepFresh, region } from "../turns/live.js";
import { costOf, figures, plural, table, tokensOf } from "../turns/pieces.js";

const GROUPS = new Map([["tenant", "Tenant"], ["agent", "Agent"], ["model", "Model"], ["day", "Day"], ["label", "Label"]]);
const MEASURES = ["requests", "input_tokens", "output_tokens", "cache_read_tokens", "cost", "unpriced_requests"];

/** Reports and budgets count days in UTC. */
function periods() {
  const now = new Date();
  const day = (month, date) => new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + month, date)).toISOString().slice(0, 10);
  const today = day(0, now.getUTCDate());
  return {
    Today: { from: today, to: today },
    "This month": { from: day(0, 1), to: day(1, 0) },
    "Last month": { from: day(-1, 1), to: day(0, 0) },
  };
}

function report(rows, group, label) {
  if (!rows.length) return h("div", { class: "card" }, empty("No model was called on these days", "Choose other days above."));
  const total = Object.fromEntries(MEASURES.map((name) => [name, rows.reduce((sum, row) => sum + row.usage[name], 0)]));
  const measure = total.cost ? (usage) => usage.cost : tokensOf;
  const most = rows.reduce((high, row) => Math.max(high, measure(row.usage)), 0) || 1;
  const sorted = group === "day" ? rows : rows.toSorted((a, b) => b.usage.cost - a.usage.cost || tokensOf(b.usage) - tokensOf(a.usage));
  const name = (key) => (group === "tenant" ? tenantName(key) : key || h("span", { class: "muted" }, group === "label" ? "Without this label" : "Not known"));
  const unpriced = total.unpriced_requests;
  return [
    figures([
      ["Cost", costOf(total), unpriced ? `leaves out ${plural(unpriced, "request")} with no known price` : null],
      ["Requests", count(total.requests)],
      ["Input tokens", count(total.input_tokens), total.cache_read_tokens ? `${count(total.cache_read_tokens)} read from a cache` : null],
      ["Output tokens", count(total.output_tokens)],
    ]),
    h("div", { class: "card listing" }, table([
      [group === "label" ? label : GROUPS.get(group), (row) => name(row.key), "name"],
      [total.cost ? "Share of the cost" : "Share of the tokens", (row) => h("span", { class: "share fill-accent", style: { width: `${(measure(row.usage) / most) * 100}%` } }), "main minor"],
      ["Requests", (row) => count(row.usage.requests), "number minor"],
      ["Tokens", (row) => count(tokensOf(row.usage)), "number"],
      ["Cost", (row) => costOf(row.usage), "number"],
    ], sorted)),
  ];
}

export default async function usageView(root, { query, signal, me }) {
  const offered = periods();
  const { from = "", to = "" } = query.has("from") || query.has("to") ? Object.fromEntries(query) : offered["This month"];
  const [group, label] = [query.get("by") || "tenant", query.get("label") ?? ""];
  const asked = { since: dayStart(from, "Z"), until: dayStart(to, "Z", 1), group_by: group === "label" ? `label:${label}` : group };

  const labelName = h("input", { name: "label", value: label, required: true });
  const labelField = field("Label's name", labelName);
  const showLabel = (value) => (labelField.hidden = labelName.disabled = value !== "label");
  showLabel(group);
  const body = region((rows) => report(rows, group, label));
  const limits = budgets(me);
  const page = h("div", { class: "sheet" },
    h("div", { class: "filters" },
      h("h1", { class: "page-title" }, "Usage"),
      h("nav", { class: "segments", "aria-label": "Period" }, Object.entries(offered).map(([name, days]) =>
        h("a", { href: hrefOf("usage", { ...days, by: group, label }), "aria-current": days.from === from && days.to === to }, name)))),
    filterForm("usage",
      field("First day (UTC)", h("input", { type: "date", name: "from", value: from, required: !to })),
      field("Last day (UTC)", h("input", { type: "date", name: "to", value: to })),
      field("Group by", choice({ name: "by", value: group, onchange: (event) => showLabel(event.target.value) }, [...GROUPS])),
      labelField),
    body.node,
    limits.node);
  root.append(page);
  const backwards = from && to && from > to;
  async function load() {
    if (backwards) body.node.replaceChildren(h("p", { class: "notice warn" }, "The last day is before the first. Change one of them."));
    await Promise.all([backwards || get("/usage", asked).then(body.show), limits.load()]);
  }
  await keepFresh(page, load, signal, { seconds: 30 });
}
