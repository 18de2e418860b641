// A value, or the changes to one, for reading only.

import { h } from "../dom.js";
import { visible } from "../inbox/text.js";
import { exactly } from "../json.js";
import { MANY_ITEMS } from "./groups.js";
import { LONG_CHARS } from "./inputs.js";
import { entrySchema, itemSchema, shapesOf } from "./schema.js";
import { timeInWords } from "./times.js";
import { changes, isObject, own } from "./values.js";
import { labelOf, pathInWords, valueInWords } from "./words.js";

const CONTEXT_CHARS = 40;

const scrolling = (content, size) => [
  h("div", { class: "scrolls", tabindex: 0 }, content),
  h("p", { class: "muted" }, `${size}. Scroll in the box to read them all.`),
];

function shown(schema, value, root) {
  const { shape } = shapesOf(schema, root, value);
  if (typeof value === "string" && value) {
    return value.length > LONG_CHARS || value.split("\n").length > 2 * MANY_ITEMS
      ? scrolling(visible(value), `${[...value].length.toLocaleString("en")} characters`)
      : visible(timeInWords(shape.kind, value) ?? value);
  }
  if (!Array.isArray(value) && !isObject(value)) return h("span", { class: value === "" || value == null ? "absent" : null }, valueInWords(value));
  const size = Object.keys(value).length;
  if (!size) return h("span", { class: "absent" }, "Empty");
  const whole = Array.isArray(value)
    ? h("ol", {}, value.map((item, at) => h("li", {}, shown(itemSchema(shape, at), item, root))))
    : h("dl", {}, Object.entries(value).map(([name, each]) => {
      const declared = own(shape.properties, name);
      return [
        h("dt", {}, visible(declared ? labelOf(name, declared) : name)),
        h("dd", {}, shown(declared ?? entrySchema(shape), each, root)),
      ];
    }));
  return size > MANY_ITEMS * (Array.isArray(value) ? 1 : 3) ? scrolling(whole, `${size.toLocaleString("en")} items`) : whole;
}

export const schemaView = (schema, value) => h("div", { class: "schema-view exact" }, shown(schema, exactly(value), schema));

/** Two long texts, cut to where they differ. */
function differing(before, after) {
  if (typeof before !== "string" || typeof after !== "string") return [before, after];
  const [a, b] = [[...before], [...after]];
  const shorter = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < shorter && a[start] === b[start]) start++;
  while (start + end < shorter && a.at(-1 - end) === b.at(-1 - end)) end++;
  [start, end] = [start, end].map((size) => (size > 2 * CONTEXT_CHARS ? size - CONTEXT_CHARS : 0));
  return [a, b].map((each) => `${start ? "…" : ""}${each.slice(start, each.length - end).join("")}${end ? "…" : ""}`);
}

function inOneLine(value) {
  if (Array.isArray(value)) return `[${value.map(inOneLine).join(", ")}]`;
  if (!isObject(value)) return valueInWords(value);
  return `(${Object.entries(value).map(([name, each]) => `${labelOf(name)}: ${inOneLine(each)}`).join(", ")})`;
}

/** Null if nothing has changed. */
export function changesView(title, before, after) {
  const rows = changes(exactly(before), exactly(after)).map((change) => {
    let sides = differing(change.before, change.after).map(inOneLine);
    // Such as 5 and "5", which would look alike.
    if (sides[0] === sides[1]) sides = [change.before, change.after].map((each, at) => (typeof each === "string" ? `"${sides[at]}"` : sides[at]));
    return h("div", {}, visible(pathInWords(change.path)), " ", h("del", {}, visible(sides[0])), " → ", h("ins", {}, visible(sides[1])));
  });
  if (!rows.length) return null;
  const isLong = rows.length > MANY_ITEMS || rows.some((row) => row.textContent.length > LONG_CHARS);
  return h("div", { class: "diff" }, h("h3", {}, title), isLong ? scrolling(rows, rows.length > 1 ? `${rows.length} changes` : "Many characters") : rows);
}
