// The control for a question's answer, chosen by the type that the question wants.

import { h } from "../dom.js";
import { parse, stringify } from "../json.js";
import { either, plain, visible } from "./text.js";

const TYPES = {
  boolean: "true or false", integer: "a whole number", number: "a number", string: "text",
  array: "a JSON list", object: "a JSON object", null: "null",
};
const FORMATS = {
  date: "a date", "date-time": "a date and time, as YYYY-MM-DDTHH:MMZ", time: "a time", duration: "a duration, as PT1H30M",
};
const BOUNDS = { minimum: "at least", exclusiveMinimum: "over", maximum: "at most", exclusiveMaximum: "under" };
// A type can contain itself.
const MAX_DEPTH = 4;
let groups = 0;

function resolved(schema, root) {
  const merged = { ...root.$defs?.[schema?.$ref?.replace("#/$defs/", "")], ...schema };
  return "const" in merged ? { ...merged, enum: [merged.const] } : merged;
}

function inWords(given, root, depth = 0) {
  const schema = resolved(given, root);
  const deeper = (each) => inWords(each, root, depth + 1);
  const options = schema.anyOf ?? schema.oneOf;
  if (schema.enum) return either(schema.enum.map(plain));
  if (options && depth < MAX_DEPTH) return either(new Set(options.map(deeper)));
  const type = FORMATS[schema.format] ?? TYPES[schema.type] ?? "JSON";
  return [
    schema.properties ? `${type} with ${Object.keys(schema.properties).map((key) => stringify(key)).join(", ")}` : type,
    schema.items && depth < MAX_DEPTH && `each item ${deeper(schema.items)}`,
    ...Object.entries(BOUNDS).map(([key, how]) => key in schema && `${how} ${schema[key]}`),
  ].filter(Boolean).join(", ");
}

/** A few words for the list of asks, or null for plain text. */
export function wanted({ secret, answer_schema: root }) {
  if (secret) return "Secret";
  if (!root) return null;
  const schema = resolved(root, root);
  if (schema.enum) return "Choice";
  if (schema.format in FORMATS) return schema.format === "date" ? "Date" : "Time";
  return { boolean: "Yes or no", integer: "Number", number: "Number", object: "Form", array: "List" }[schema.type] ?? null;
}

function radios(label, options, hint) {
  const name = `choice-${groups++}`;
  const inputs = options.map(() => h("input", { type: "radio", name }));
  const element = h("div", { class: "field", role: "radiogroup", "aria-label": label }, h("span", {}, visible(label)),
    h("div", {}, h("div", { class: "choices" }, options.map(([words], at) => h("label", { class: "check" }, inputs[at], visible(words)))), hint));
  const json = () => stringify(options[inputs.findIndex((input) => input.checked)]?.[1]);
  return { element, json };
}

function isJson(text) {
  try {
    parse(text);
    return true;
  } catch {
    return false;
  }
}

/** `json()` is undefined until something is entered. A number stays as typed, so it is never rounded. */
function control(label, given, root, optional) {
  const schema = resolved(given, root);
  const hint = (words) => {
    const parts = [words, optional && "optional", given?.description].filter(Boolean);
    return parts.length > 0 && h("p", { class: "muted" }, visible(parts.join(" · ")));
  };
  if (schema.type === "boolean") return radios(label, [["Yes", true], ["No", false]], hint());
  if (schema.enum) return radios(label, schema.enum.map((value) => [plain(value), value]), hint());
  const isLine = schema.format in FORMATS || ["integer", "number"].includes(schema.type);
  const type = ["date", "time"].includes(schema.format) ? schema.format : null;
  const box = isLine ? h("input", { type, "aria-label": label }) : h("textarea", { rows: 1, "aria-label": label });
  const element = h("label", { class: "field" }, h("span", {}, visible(label)), h("div", {}, box, hint(inWords(schema, root))));
  function json() {
    if (!box.value.trim()) return undefined;
    return schema.type !== "string" && isJson(box.value) ? box.value.trim() : stringify(box.value);
  }
  return { element, json };
}

function secret(root) {
  const box = h("input", { type: "password", autocomplete: "off", "aria-label": "Your answer" });
  const hint = `A secret${root ? `: ${inWords(root, root)}` : ""}. It is not shown to anyone, and is removed when the turn ends.`;
  const element = h("label", { class: "field" }, h("span", {}, "Your answer"), h("div", {}, box, h("p", { class: "muted" }, visible(hint))));
  return { element, text: () => box.value, forget: () => (box.value = "") };
}

/** For a typed or secret question: its `element`, and `text()`, which is empty until something is entered. */
export function answerControl({ secret: isSecret, answer_schema: root }) {
  if (isSecret) return secret(root);
  const { properties = {}, required = [] } = resolved(root, root);
  const fields = Object.entries(properties).map(([key, each]) => [key, control(key, each, root, !required.includes(key))]);
  if (!fields.length) {
    const { element, json } = control("Your answer", root, root);
    return { element, text: () => json() ?? "" };
  }
  const pairs = () => fields.filter(([, field]) => field.json() !== undefined).map(([key, field]) => `${stringify(key)}: ${field.json()}`);
  return { element: fields.map(([, field]) => field.element), text: () => `{${pairs().join(", ")}}` };
}

export const isYesOrNo = (ask) => wanted(ask) === "Yes or no";
