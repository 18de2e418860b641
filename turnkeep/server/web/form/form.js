// A form for any value that a JSON schema describes. What nobody touches goes back exactly as it came.

import { h, put } from "../dom.js";
import { visible } from "../inbox/text.js";
import { exactly } from "../json.js";
import { Field } from "./field.js";
import { shapesOf } from "./schema.js";
import { same } from "./values.js";
import { pathInWords } from "./words.js";

/** The message of the error that a form's `read` throws, once it has marked the fields. */
export const FIELDS_ARE_WRONG = "Something needs mending. See what is marked in red.";

/**
 * `value` is undefined for a new one. Options: `onchange()`, the `label` of a value that is not an
 * object, a `draft` to go on from, as `draft()` gave it, and whether the value is already `validated`.
 */
export function schemaForm(schema, value, { onchange, label = "Value", draft, validated } = {}) {
  const isObject = shapesOf(schema, schema).shape?.kind === "object";
  const top = new Field(schema, exactly(draft ?? { value }).value, { root: schema, required: true, validated, label: isObject ? null : label });
  const elsewhere = h("div", { class: "problem", role: "alert" });
  const oninput = () => {
    put(elsewhere);
    onchange?.();
  };
  const element = h("div", { class: "schema-form", oninput }, top.element, elsewhere);

  /** `secret(typed, came)` gives what to put in the place of a secret that was typed. */
  function peek(secret = (typed) => typed) {
    const reading = { fields: [], secret };
    return { value: top.read(reading, []), fields: reading.fields };
  }

  function mark(fields, problemOf) {
    for (const entry of fields) entry.field.mark(problemOf(entry));
    const first = fields.find(problemOf);
    first?.field.focus();
    return first;
  }

  for (const [path, typed] of draft?.typed ?? []) {
    const input = peek().fields.find((entry) => same(entry.path, path))?.field.input;
    if (input) input.value = typed;
  }

  return {
    element,

    /** The value. If a field cannot be read, marks each such field and throws. */
    read() {
      const { value, fields } = peek();
      if (mark(fields, (entry) => entry.problem)) throw new Error(FIELDS_ARE_WRONG);
      return value;
    },

    /** The value so far, with nothing marked. A field that cannot be read counts as untouched. */
    peek: (secret) => peek(secret).value,

    /** What was entered, readable or not, as JSON for drafts.js. It never holds a secret. */
    draft() {
      const { value, fields } = peek((_, came) => came);
      return { value, typed: fields.filter((entry) => entry.typed).map(({ path, typed }) => [path, typed]) };
    },

    /** Marks the fields that the server refused, given as an error's `fields`. Each mark goes when its field changes. */
    showErrors(errors) {
      const { fields } = peek();
      const messages = new Map();
      const unplaced = [];
      for (const { path, message } of errors) {
        const holds = (entry) => entry.path?.every((step, at) => String(step) === String(path[at]));
        const nearest = fields.filter(holds).reduce((a, b) => (b.path.length > a.path.length ? b : a));
        const words = [pathInWords(path.slice(nearest.path.length)), message].filter(Boolean).join(": ");
        if (nearest.field === top && isObject) unplaced.push(words);
        else messages.set(nearest, [messages.get(nearest), words].filter(Boolean).join(" "));
      }
      mark(fields, (entry) => messages.get(entry));
      put(elsewhere, unplaced.map((words) => h("p", {}, visible(words))));
    },

    /** Empties each secret that was typed. */
    forget() {
      for (const input of element.querySelectorAll('input[type="password"]')) input.value = "";
    },
  };
}
