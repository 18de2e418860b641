// Reads a JSON schema as shapes. A shape is a schema with its references followed, and a `kind`.

import { stringify } from "../json.js";
import { isNumber, isObject, objectOf, own, same } from "./values.js";

export const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$/;
const ANYTHING = ["string", "number", "boolean", "array", "object", "null"].map((type) => ({ type }));
const KINDS = { string: "text", integer: "integer", number: "number", array: "list", object: "object", null: "null" };
const FORMATS = ["date", "date-time", "time", "duration"];
// A schema can refer to itself.
const MAX_DEPTH = 16;

function resolved(schema, root, depth = 0) {
  if (!isObject(schema) || depth > MAX_DEPTH) return {};
  const { $ref, allOf = [], ...rest } = schema;
  const target = $ref?.split("/").slice(1).reduce(own, root);
  const parts = [...[target, ...allOf].map((each) => resolved(each, root, depth + 1)), rest];
  const properties = parts.flatMap((part) => Object.entries(part.properties ?? {}));
  const required = parts.flatMap((part) => (Array.isArray(part.required) ? part.required : []));
  return Object.assign({}, ...parts, properties.length > 0 && { properties: Object.fromEntries(properties), required });
}

function kindOf(schema) {
  if (schema.format === "password" || schema.writeOnly) return "secret";
  if (schema.enum) return "choice";
  if (schema.type === "string" && FORMATS.includes(schema.format)) return schema.format;
  return KINDS[schema.type] ?? (schema.properties && "object");
}

function flattened(given, root, depth = 0) {
  const { anyOf, oneOf, ...schema } = resolved(given, root);
  if ("const" in schema) schema.enum = [schema.const];
  if (schema.type === "boolean") schema.enum ??= [true, false];
  const kind = kindOf(schema);
  const members = anyOf ?? oneOf;
  if (kind === "secret") return [{ ...schema, kind }, ...(members ?? []).filter((each) => each.type === "null").map(() => ({ kind: "null" }))];
  if (kind && !(members && kind === "object" && !schema.properties)) return [{ ...schema, kind }];
  const options = members ?? (Array.isArray(schema.type) ? schema.type.map((type) => ({ ...schema, type })) : ANYTHING);
  const shapes = depth > MAX_DEPTH ? [] : options.flatMap((each) => flattened(each, root, depth + 1));
  return options === ANYTHING ? shapes.map((shape) => ({ ...shape, untyped: true })) : shapes;
}

/** Pydantic describes a Decimal as a number or text, and shows one as text. */
function withDecimal(shapes, value) {
  const [number, text] = ["number", "text"].map((kind) => shapes.find((shape) => shape.kind === kind && !shape.untyped));
  if (!number || !text || isNumber(value) || (typeof value === "string" && !DECIMAL.test(value))) return shapes;
  return shapes.filter((shape) => shape !== text).map((shape) => (shape === number ? { ...number, kind: "decimal" } : shape));
}

function withOneChoice(shapes) {
  const choices = shapes.filter((shape) => shape.kind === "choice");
  if (choices.length < 2) return shapes;
  return [{ kind: "choice", enum: choices.flatMap((shape) => shape.enum) }, ...shapes.filter((shape) => !choices.includes(shape))];
}

/** How well `value` suits a shape. At 0, the shape's control cannot show it. */
function suitability(shape, value, root) {
  switch (shape.kind) {
    case "secret": return 1;
    case "choice": return shape.enum.some((each) => same(each, value)) ? 4 : 0;
    case "integer": return isNumber(value) && /^-?\d+$/.test(value) ? 3 : 0;
    case "number": return isNumber(value) ? 2 : 0;
    case "decimal": return typeof value === "string" ? 3 : 0;
    case "text": return typeof value === "string" ? 2 : 0;
    case "list": return Array.isArray(value) ? 2 + Number(value.every((item, at) => suits(itemSchema(shape, at), item, root))) : 0;
    case "object": {
      if (!isObject(value)) return 0;
      const names = Object.keys(value);
      const known = names.filter((name) => own(shape.properties, name));
      const faults = known.filter((name) => !suits(shape.properties[name], value[name], root, true)).length * 100
        + (shape.required ?? []).filter((name) => !names.includes(name)).length
        + (shape.properties ? names.length - known.length : 0.5);
      return 1 + 1 / (1 + faults);
    }
    default: return typeof value === "string" ? (/^(\d\d:|\d{4}-|-?P)/.test(value) ? 2.5 + Number(looksLike(shape.kind, value)) : 1) : 0;
  }
}

const looksLike = (kind, text) => ({ date: /^[\d-]+$/, "date-time": /^\d{4}-.*:/, time: /^\d\d:/, duration: /^-?P/ })[kind].test(text);

function suits(schema, value, root, shallow) {
  if (value === null || (shallow && typeof value === "object")) return true;
  return flattened(schema, root).some((shape) => shape.kind !== "null" && suitability(shape, value, root) > 0);
}

/**
 * What a value may be: its `shapes`, whether it is `nullable`, and the `shape` that it has now.
 * A value that suits none, as a validator may leave it, adds a shape of its own.
 */
export function shapesOf(schema, root, value) {
  const all = flattened(schema, root);
  const nullable = all.some((shape) => shape.kind === "null" || shape.enum?.includes(null));
  const shapes = withOneChoice(withDecimal(all.filter((shape) => shape.kind !== "null"), value));
  const best = (among) => {
    const scores = among.map((shape) => suitability(shape, value, root));
    return among[scores.findIndex((score) => score > 0 && score === Math.max(...scores))];
  };
  let shape = shapes.length === 1 ? shapes[0] : undefined;
  if (value != null && !(shape = best(shapes))) shapes.push(shape = best(flattened({}, root).slice(0, -1)));
  const { description, default: fallback } = resolved(schema, root);
  return { shapes, shape, nullable, description, fallback };
}

export function itemSchema(shape, at) {
  const fixed = shape.prefixItems ?? (Array.isArray(shape.items) ? shape.items : []);
  return fixed[at] ?? (Array.isArray(shape.items) ? {} : shape.items ?? {});
}

/** The schema of the values under names that a person chooses, or null if the names are fixed. */
export function entrySchema(shape) {
  const schema = Object.values(shape.patternProperties ?? {})[0] ?? shape.additionalProperties ?? !shape.properties;
  return schema === true ? {} : schema || null;
}

/** A new value: only what the schema fills in by itself. */
export function blank(shape, root) {
  if (shape?.kind === "choice" && shape.enum.length === 1) return shape.enum[0];
  if (shape?.kind !== "object") return undefined;
  return objectOf(Object.entries(shape.properties ?? {}).map(([name, schema]) => {
    const { shape: inner, fallback } = shapesOf(schema, root);
    if (hasSecrets(schema) || inner?.kind === "secret") return [name, undefined];
    return [name, fallback ?? (inner?.kind === "choice" && shape.required.includes(name) ? blank(inner, root) : undefined)];
  }));
}

export const hasSecrets = (schema) => /"format":"password"|"writeOnly":true/.test(stringify(schema ?? {}));
