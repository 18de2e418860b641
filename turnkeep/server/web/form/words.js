// A schema's names, kinds and limits, in plain words.

import { isNumber } from "./values.js";

const KINDS = {
  text: "Text", integer: "Whole number", number: "Number", decimal: "Number", date: "Date", "date-time": "Date and time",
  time: "Time", duration: "Length of time", secret: "Secret", choice: "Choice", list: "List", object: "Named values",
};
const LIMITS = {
  minimum: "at least #", exclusiveMinimum: "over #", maximum: "at most #", exclusiveMaximum: "under #", multipleOf: "in steps of #",
  minLength: "at least # characters", maxLength: "at most # characters", minItems: "at least # items", maxItems: "at most # items",
};

const spaced = (name) => name.replace(/(?<=[^_])_(?=[^_])/g, " ");
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Pydantic makes up a title from the name, and that one says no more. */
export function labelOf(name, schema) {
  const title = typeof schema?.title === "string" ? schema.title : "";
  return title && title.toLowerCase() !== spaced(name).toLowerCase() ? title : spaced(name) || '""';
}

export const pathInWords = (path) => path.map((step) => (typeof step === "number" ? `item ${step + 1}` : labelOf(step))).join(" › ");

export const isYesOrNo = (shape) => shape?.kind === "choice" && shape.enum.length === 2 && shape.enum.every((each) => typeof each === "boolean");

export function kindInWords(shape) {
  if (isYesOrNo(shape)) return "Yes or no";
  if (!shape.properties) return KINDS[shape.kind];
  return shape.title?.replace(/(?<=[a-z])(?=[A-Z])/g, " ") ?? capitalised(Object.keys(shape.properties).map(spaced).join(", "));
}

export function limitsInWords(shape) {
  if (shape.prefixItems) return "";
  const limits = Object.entries(LIMITS).filter(([key]) => isNumber(shape[key]));
  return capitalised(limits.map(([key, words]) => words.replace("#", shape[key]).replace(/\b1 (\w+)s$/, "1 $1")).join(", "));
}

/** A value that is neither a list nor an object. */
export function valueInWords(value) {
  return new Map([[true, "Yes"], [false, "No"], [null, "None"], [undefined, "Not set"], ["", "Empty"]]).get(value) ?? String(value);
}
