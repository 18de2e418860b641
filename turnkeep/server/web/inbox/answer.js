// The form for a question's answer, chosen by the type that the question wants.

import { schemaForm } from "../form/form.js";
import { shapesOf } from "../form/schema.js";
import { isYesOrNo as takesYesOrNo, kindInWords, limitsInWords } from "../form/words.js";
import { stringify } from "../json.js";
import { either } from "./text.js";

const LABEL = "Your answer";
const WANTED = {
  choice: "Choice", date: "Date", "date-time": "Time", time: "Time", duration: "Time",
  integer: "Number", number: "Number", decimal: "Number", object: "Form", list: "List",
};

/** A few words for the list of asks, or null for plain text. */
export function wanted({ secret, answer_schema: schema }) {
  if (secret) return "Secret";
  if (!schema) return null;
  const { shape } = shapesOf(schema, schema);
  return takesYesOrNo(shape) ? "Yes or no" : WANTED[shape?.kind] ?? null;
}

export const isYesOrNo = (ask) => wanted(ask) === "Yes or no" && !shapesOf(ask.answer_schema, ask.answer_schema).nullable;

function secretSchema(schema) {
  const shapes = schema ? shapesOf(schema, schema).shapes.filter((shape) => shape.kind !== "secret") : [];
  const kinds = either(shapes.map((shape) => [kindInWords(shape), limitsInWords(shape)].filter(Boolean).join(", ").toLowerCase()));
  const description = `A secret${kinds && `: ${kinds}`}. It is not shown to anyone, and is removed when the turn ends.`;
  return { type: "string", format: "password", description };
}

/** For a typed or secret question: a `schemaForm`, with `text()` to read it as an answer. */
export function answerForm({ secret, answer_schema: schema }, options) {
  const form = schemaForm(secret ? secretSchema(schema) : schema, undefined, { ...options, label: LABEL });
  return { ...form, text: () => (secret ? form.read() : stringify(form.read())) };
}
