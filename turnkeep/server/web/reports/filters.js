// A form whose values are the address's query, so that a report can be linked to.

import { h } from "../dom.js";
import { hrefOf } from "../links.js";

export const field = (label, control, hint) =>
  h("div", { class: "labelled" }, h("label", {}, h("span", {}, label), control), hint && h("small", { class: "muted" }, hint));

/** `options` holds `[value, text]` pairs. */
export const choice = (attrs, options) => h("select", attrs, options.map(([value, text]) => h("option", { value }, text)));

export function filterForm(route, ...fields) {
  function onsubmit(event) {
    event.preventDefault();
    const values = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
    location.hash = hrefOf(route, Object.fromEntries(values));
  }
  return h("form", { class: "card report-filters", role: "search", onsubmit }, fields, h("button", { class: "btn" }, "Show"));
}

/** The start of the day `plus` days after a date such as 2030-01-31. `zone` is "Z", or "" for the reader's own. */
export function dayStart(date, zone, plus = 0) {
  if (!date) return null;
  const start = new Date(`${date}T00:00${zone}`);
  if (Number.isNaN(start.getTime())) {
    throw Object.assign(new Error(`The address has “${date}” for a date. Write it as 2030-01-31.`), { status: 422 });
  }
  if (zone) start.setUTCDate(start.getUTCDate() + plus);
  else start.setDate(start.getDate() + plus);
  return start.toISOString();
}
