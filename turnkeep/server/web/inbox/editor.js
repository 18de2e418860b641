// A call's arguments as a form, with this person's changes to them.

import { h, put } from "../dom.js";
import { FIELDS_ARE_WRONG, schemaForm } from "../form/form.js";
import { jsonForm } from "../form/json.js";
import { hasSecrets } from "../form/schema.js";
import { merged, same } from "../form/values.js";
import { changesView, schemaView } from "../form/view.js";
import { exactly } from "../json.js";

const NEW_SECRET = "a new secret";

export const diff = changesView;

/** `parameters` is the ask's schema, which gives the labels. */
export const readOnly = (args, parameters) => schemaView(parameters, args);

export class Editor {
  element = h("div", { class: "editor" });
  /** The `args` and `digest` that this person's changes start from. */
  seen;
  #changes = h("div");
  #schema;
  #hasPreview;
  #asJson;
  #form;

  /** `draft` is what `draft()` gave. */
  constructor(ask, onchange, draft) {
    this.onchange = onchange;
    this.#schema = ask.parameters ?? { type: "object" };
    this.#hasPreview = Boolean(ask.preview);
    this.seen = exactly(draft?.seen ?? { args: ask.args, digest: ask.digest });
    this.#asJson = draft?.form.json !== undefined;
    this.#draw(this.seen.args, draft?.form);
  }

  /** The arguments so far, without the secrets that were typed. */
  get args() {
    return this.#form.peek((_, came) => came);
  }

  get edited() {
    return !same(this.seen.args, this.#form.peek());
  }

  get hasNewSecret() {
    return !same(this.args, this.#form.peek());
  }

  get changes() {
    return diff("Your changes", this.seen.args, this.#form.peek(() => NEW_SECRET));
  }

  /** Undefined if there is nothing to keep. */
  draft() {
    const form = this.#form.draft();
    return form.typed.length || !same(form.value, this.seen.args) ? { seen: this.seen, form } : undefined;
  }

  /** The edited arguments, or undefined if they are as they came. Marks what cannot be read, and throws. */
  read() {
    const args = this.#form.read();
    return this.edited ? args : undefined;
  }

  showErrors(fields) {
    this.#form.showErrors(fields);
  }

  forget() {
    if (!this.hasNewSecret) return;
    this.#form.forget();
    this.#drawChanges();
  }

  /** Takes the ask's arguments, and keeps what this person changed since `base` in other fields. */
  rebase(ask, base = this.seen.args) {
    const mine = this.args;
    this.seen = exactly({ args: ask.args, digest: ask.digest });
    this.#hasPreview = Boolean(ask.preview);
    this.#draw(merged(base, mine, this.seen.args));
    this.onchange();
  }

  #draw(args, draft) {
    const onchange = () => {
      this.#drawChanges();
      this.onchange();
    };
    const toggle = () => {
      try {
        args = this.#form.read();
      } catch (error) {
        if (error.message === FIELDS_ARE_WRONG) return;
        throw error;
      }
      this.#asJson = !this.#asJson;
      this.#draw(args);
      this.element.querySelector(".btn").focus();
    };
    this.#form = this.#asJson
      ? jsonForm(args, { onchange, draft, label: "Arguments as JSON" })
      : schemaForm(this.#schema, args, { onchange, draft, validated: true });
    put(this.element,
      h("div", { class: "heading" }, h("h3", {}, "Exactly what will run"),
        // JSON would show a secret as it is typed, and keep it in the draft.
        !hasSecrets(this.#schema) && h("button", { class: "btn quiet", onclick: toggle }, this.#asJson ? "Edit as a form" : "Edit as JSON")),
      this.#form.element.querySelector("input, textarea, select, button") ? this.#form.element : h("p", { class: "muted" }, "This tool takes no arguments."),
      this.#changes,
    );
    this.#drawChanges();
  }

  #drawChanges() {
    const { changes } = this;
    const undo = () => {
      this.#draw(this.seen.args);
      this.onchange();
      this.element.querySelector("input, textarea, select, button")?.focus();
    };
    changes?.append(h("button", { class: "btn quiet", onclick: undo }, "Undo"));
    if (this.#hasPreview) changes?.append(h("p", { class: "caution" }, "The preview above is of the arguments before your changes. If you approve, the call may run before you see a new one."));
    put(this.#changes, changes);
  }
}
