// One value of a form: its label, the control that suits it, and what is wrong with it.

import { h, put } from "../dom.js";
import { visible } from "../inbox/text.js";
import { action, list, object } from "./groups.js";
import { Unreadable, changed, choice, number, secret, text } from "./inputs.js";
import { blank, shapesOf } from "./schema.js";
import { clock, date, duration } from "./times.js";
import { kindInWords, limitsInWords, valueInWords } from "./words.js";

const CONTROLS = { text, choice, secret, date, duration, list, object, integer: number, number, decimal: number, time: clock, "date-time": clock };
let count = 0;

export class Field {
  element = h("div", { class: "entry" });
  #id = `field-${count++}`;
  #problem = h("p", { class: "problem", id: `${this.#id}-problem` });
  #options;
  #about;
  #value;
  #shape;
  #control;
  #clear;
  /** By shape, so that what was typed comes back when its kind is chosen again. */
  #built = new Map();

  /**
   * `options`: the `root` schema, a `label`, `required`, a `caution`, and `actions` to put beside it.
   * With `validated`, a value that came missing is not asked for: the tool has accepted it so.
   */
  constructor(schema, value, options) {
    this.#options = options;
    this.#about = shapesOf(schema, options.root, value);
    this.#value = value;
    const { shape, nullable } = this.#about;
    // An optional object is built only when asked for, since it may contain itself.
    this.#shape = value == null && shape?.properties && (nullable || !options.required || options.validated) ? undefined : shape;
    this.element.addEventListener("input", () => {
      this.mark();
      this.#drawClear();
    });
    this.#draw();
  }

  get input() {
    return this.#control?.input;
  }

  /** Adds itself, and the fields within it, to `reading.fields`. */
  read(reading, path) {
    const entry = { field: this, path };
    reading.fields.push(entry);
    const { nullable } = this.#about;
    let value;
    try {
      value = this.#control ? this.#control.read(reading, path) : this.#value === null ? null : undefined;
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      entry.problem = error.message;
      if (this.#control.keepsText) entry.typed = this.input.value;
      return this.#value;
    }
    if (this.#shape?.kind === "secret" && value !== this.#value) return reading.secret(value, this.#value);
    if (value === undefined && this.#value !== undefined) {
      if (this.#shape?.kind === "text" && (!nullable || this.#shape.untyped)) return "";
      if (nullable) return null;
    }
    if (value != null || !this.#options.required || (this.#options.validated && value === this.#value)) return value;
    if (nullable) return null;
    if (this.#shape?.kind === "list") return [];
    if (this.#shape?.kind === "object") return {};
    entry.problem = !this.#shape || this.#shape.kind === "choice" ? "Choose one." : "Fill this in.";
    return undefined;
  }

  /** Shows a problem, or with no message removes it. */
  mark(message) {
    put(this.#problem, message && visible(message));
    if (message) this.input?.setAttribute("aria-invalid", true);
    else this.input?.removeAttribute("aria-invalid");
  }

  rename(label) {
    if (label === this.#options.label) return;
    this.#options.label = label;
    this.#draw();
  }

  focus() {
    (this.input ?? this.element.querySelector("input, textarea, select") ?? this.element.querySelector("button"))?.focus();
  }

  #choose(shape) {
    this.#shape = shape;
    this.#draw();
    changed(this.element);
  }

  #empty() {
    this.#value = this.#about.nullable && !this.#shape.untyped ? null : undefined;
    this.#built.clear();
    this.#choose(this.#about.shapes.length > 1 || this.#shape.properties ? undefined : this.#shape);
    this.focus();
  }

  #drawClear() {
    if (!this.#clear) return;
    const filled = this.input ? this.input.value !== "" || this.#value != null : this.#value != null || this.#control?.isEmpty?.() === false;
    this.#clear.hidden = !(this.#shape && (filled || this.#shape.properties));
  }

  #build(shape) {
    const { root, label } = this.#options;
    const came = shape === this.#about.shape ? this.#value : undefined;
    const value = came == null && (shape.properties || this.#about.shapes.length > 1) ? blank(shape, root) : came;
    const required = this.#options.required && !this.#about.nullable && !this.#options.validated;
    let validated = this.#options.validated && came != null;
    const field = (schema, each, options) => new Field(schema, each, { root, validated, ...options });
    const control = CONTROLS[shape.kind](shape, value, { root, label, field, required, inUnion: this.#about.shapes.length > 1 });
    // Any later field is one that the person adds.
    validated = false;
    return control;
  }

  #kinds() {
    const { shapes } = this.#about;
    const oninput = () => {
      this.#choose(shapes[select.value]);
      this.element.querySelector("select").focus();
    };
    const select = h("select", { class: "kind", "aria-label": "Kind of value", oninput },
      !this.#shape && h("option", { value: "" }, this.#value === null ? "None" : "Choose…"),
      shapes.map((shape, at) => h("option", { value: String(at), selected: shape === this.#shape }, kindInWords(shape))));
    return select;
  }

  #draw() {
    const { label, required, caution, actions } = this.#options;
    const { shapes, nullable, description, fallback } = this.#about;
    const shape = this.#shape;
    if (shape && !this.#built.has(shape)) this.#built.set(shape, this.#build(shape));
    this.#control = this.#built.get(shape);
    const { input } = this;
    const add = () => {
      this.#choose(shapes[0]);
      this.focus();
    };
    const optional = (nullable && !shapes[0]?.untyped) || (!required && fallback === undefined);
    this.#clear = optional && action("Clear", label, () => this.#empty());
    const leftEmpty = !required && fallback != null && typeof fallback !== "object" && shape?.kind !== "secret" && this.#value === undefined;
    const hints = [
      !(shape?.properties && !label) && description,
      shape && limitsInWords(shape),
      leftEmpty && `If left empty: ${valueInWords(fallback)}`,
    ].filter(Boolean);
    const hint = hints.length > 0 && h("p", { class: "muted", id: `${this.#id}-hint` }, visible(hints.join(" · ")));
    input?.setAttribute("id", this.#id);
    input?.setAttribute("aria-describedby", `${this.#problem.id}${hint ? ` ${hint.id}` : ""}`);
    const notes = [this.#problem, caution && h("p", { class: "caution" }, caution), hint];
    const kinds = shapes.length > 1 && this.#kinds();
    const control = this.#control?.element ?? (shapes.length === 1 && action("Add", label, add, "btn"));
    const isGroup = Boolean(label) && !input;
    this.element.classList.toggle("nested", Boolean(label && shape && !input));
    this.element.role = isGroup ? "group" : null;
    put(this.element,
      label && h("div", { class: "entry-name" },
        h(input ? "label" : "span", { for: input && this.#id, id: `${this.#id}-name` }, visible(label)),
        optional && h("span", { class: "optional" }, "optional")),
      h("div", { class: "entry-value" },
        input && kinds ? h("div", { class: "beside with-kind" }, kinds, h("div", { class: "notes" }, control)) : [kinds, !input && notes, control],
        input && notes),
      h("div", { class: "entry-actions" }, this.#clear, actions));
    if (isGroup) this.element.setAttribute("aria-labelledby", `${this.#id}-name`);
    else this.element.removeAttribute("aria-labelledby");
    this.#drawClear();
  }
}
