// An object as JSON text, for those who prefer it. It is used like `schemaForm`.

import { h, put } from "../dom.js";
import { escaped, visible } from "../inbox/text.js";
import { exactly } from "../json.js";
import { FIELDS_ARE_WRONG } from "./form.js";
import { Unreadable, fromJson } from "./inputs.js";
import { isObject } from "./values.js";

export function jsonForm(value, { onchange, label, draft }) {
  const text = draft?.json ?? escaped(value, 2);
  const input = h("textarea", { class: "mono", rows: Math.min(text.split("\n").length, 12), spellcheck: "false", "aria-label": label, value: text });
  const problems = h("div", { class: "problem", role: "alert" });
  let [last, problem] = [draft ? exactly(draft).value : value];

  function take() {
    try {
      const typed = fromJson(input.value);
      if (!isObject(typed)) throw new Unreadable("The values go between { and }.");
      [last, problem] = [typed];
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      problem = error.message;
    }
  }

  function mark(messages) {
    put(problems, messages.map((message) => h("p", {}, visible(message))));
    input.setAttribute("aria-invalid", messages.length > 0);
    if (messages.length) input.focus();
  }

  input.addEventListener("input", () => {
    take();
    mark([]);
    onchange();
  });
  take();
  return {
    element: h("div", { class: "schema-form" }, input, problems),
    read() {
      if (!problem) return last;
      mark([problem]);
      throw new Error(FIELDS_ARE_WRONG);
    },
    peek: () => last,
    draft: () => ({ value: last, json: input.value, typed: problem ? [input.value] : [] }),
    showErrors: (errors) => mark(errors.map(({ path, message }) => [path.join("."), message].filter(Boolean).join(": "))),
  };
}
