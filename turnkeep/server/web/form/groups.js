// The controls for values that hold others: lists, objects, and values under names that a person chooses.
//
// `field(schema, value, options)` makes the field of a value within.

import { h, put } from "../dom.js";
import { changed } from "./inputs.js";
import { entrySchema, itemSchema, shapesOf } from "./schema.js";
import { objectOf, own } from "./values.js";
import { labelOf } from "./words.js";

export const MANY_ITEMS = 8;

/** A button that a screen reader names with what it acts on. */
export const action = (verb, label, onclick, kind = "btn quiet") =>
  h("button", { type: "button", class: `${kind} small`, onclick }, verb, label && h("span", { class: "for-readers" }, ` ${label}`));

/** Rows that can be added and removed. `make(value, remove, at)` gives one, as `{element, focus}`. */
function rowsOf(values, make, { label, noun, fixed = 0, most = Infinity }) {
  const rows = [];
  const box = h("div", { class: "rows" });
  const total = h("span", { class: "muted" });
  const append = (value) => {
    const remove = () => {
      rows.splice(rows.indexOf(row), 1);
      row.element.remove();
      settle();
      add.focus();
      changed(box);
    };
    const row = make(value, rows.length >= fixed && action("Remove", `this ${noun}`, remove), rows.length);
    rows.push(row);
    box.append(row.element);
    return row;
  };
  const add = action(`Add ${noun}`, label && `to ${label}`, () => {
    const row = append(undefined);
    settle();
    row.focus();
    changed(box);
  }, "btn");
  const settle = () => {
    add.hidden = rows.length >= most;
    box.classList.toggle("many", rows.length > MANY_ITEMS);
    put(total, rows.length > MANY_ITEMS && `${rows.length.toLocaleString("en")} in all. Scroll in the list to see them.`);
    rows.forEach((row, at) => row.number?.(at + 1));
  };
  values.forEach(append);
  settle();
  return { rows, element: [box, most > fixed && h("div", { class: "beside wraps" }, add, total)] };
}

export function list(shape, value, { label, field, required }) {
  const fixed = (shape.prefixItems ?? (Array.isArray(shape.items) ? shape.items : [])).length;
  const make = (item, remove, at) => {
    const row = field(itemSchema(shape, at), item, { label: `item ${at + 1}`, required: true, actions: remove });
    row.number = (number) => row.rename(`item ${number}`);
    return row;
  };
  const { rows, element } = rowsOf(value ?? Array.from({ length: fixed }), make, { label, noun: "item", fixed, most: shape.maxItems });
  // An optional list that nobody has begun lacks nothing.
  let begun = required;
  element[0].addEventListener("input", () => (begun = true));
  const read = (reading, path) =>
    (value != null || (begun && rows.length > 0) ? rows.map((row, at) => row.read(reading, [...path, at])) : value);
  return { element, read, isEmpty: () => !begun || rows.length === 0 };
}

function entries(shape, pairs, taken, { label, field }) {
  const make = ([name, value] = [], remove) => {
    const key = field({ type: "string", ...shape.propertyNames }, name, { label: "name", required: true, actions: remove });
    const inner = field(entrySchema(shape), value, { label: "value", required: true });
    return { key, inner, element: h("div", { class: "pair" }, key.element, inner.element), focus: () => key.focus() };
  };
  const { rows, element } = rowsOf(pairs, make, { label, noun: "entry", most: shape.maxProperties });
  const read = (reading, path) => {
    const names = new Set(taken);
    return rows.flatMap(({ key, inner }) => {
      const name = key.read(reading, null);
      if (name !== undefined && names.has(String(name))) reading.fields.at(-1).problem = "This name is used twice.";
      const isNew = name !== undefined && !names.has(String(name));
      names.add(String(name));
      const value = inner.read(reading, [...path, String(name)]);
      return isNew ? [[name, value]] : [];
    });
  };
  return { element, read, isEmpty: () => rows.length === 0 };
}

/** A question's schema is stored with its keys sorted. Only `required` still has its author's order. */
function inOrder({ properties = {}, required = [] }) {
  const names = Object.keys(properties);
  const isSorted = names.every((name, at) => at === 0 || names[at - 1] < name);
  const first = isSorted ? required.filter((name) => names.includes(name)) : [];
  return [...new Set([...first, ...names])].map((name) => [name, properties[name]]);
}

export function object(shape, value, context) {
  const { root, field, inUnion } = context;
  const declared = inOrder(shape);
  const others = Object.entries(value ?? {}).filter(([name]) => own(shape.properties, name) === undefined);
  // What tells the members of a union apart is already chosen, as the kind of value.
  const isTag = (name, schema) => inUnion && own(value, name) !== undefined && shapesOf(schema, root, value[name]).shapes
    .every((each, at) => at === 0 && each.enum?.length === 1);
  const fields = declared.map(([name, schema]) => [name,
    isTag(name, schema)
      ? { read: () => value[name] }
      : field(schema, own(value, name), { label: labelOf(name, schema), required: shape.required?.includes(name) })]);
  const free = entrySchema(shape) && entries(shape, others, declared.map(([name]) => name), context);
  if (!free) {
    const caution = "This is not one of the expected fields.";
    fields.push(...others.map(([name, each]) => [name, field({}, each, { label: labelOf(name), caution })]));
  }
  const read = (reading, path) => {
    const pairs = fields.map(([name, each]) => [name, each.read(reading, [...path, name])]).concat(free ? free.read(reading, path) : []);
    return value == null && !pairs.length ? value : objectOf(pairs);
  };
  return { element: [fields.map(([, each]) => each.element), free?.element], read, isEmpty: () => !fields.length && (!free || free.isEmpty()) };
}
