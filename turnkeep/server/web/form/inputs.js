// The controls for single values.
//
// Each takes a shape and a value, and gives `{element, input, read}`. `read()` returns the very
// value that came while it is untouched, undefined when empty, and throws `Unreadable`.

import { h, put } from "../dom.js";
import { codeOf, escaped, hasInvisible, splitAtInvisible, visible } from "../inbox/text.js";
import { Numeral, exactly, parse } from "../json.js";
import { DECIMAL } from "./schema.js";
import { same } from "./values.js";
import { valueInWords } from "./words.js";

export class Unreadable extends Error {}

const LINE_CHARS = 80;
export const LONG_CHARS = 1000;
const SPELT_OUT = /⟦U\+(10[0-9A-F]{4}|[0-9A-F]{4,5})⟧/g;
const USES_COMMA = (1.5).toLocaleString().includes(",");

export const changed = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

/** A box would hide invisible characters, obey those that reorder text, and drop a carriage return. */
const speltOut = (text) =>
  splitAtInvisible(text).map((part, at) => (at % 2 ? `⟦${codeOf(part)}⟧` : part.replaceAll("⟦", "⟦U+27E6⟧"))).join("");

export function text(shape, value) {
  const came = value ?? "";
  const spells = hasInvisible(came);
  const isLine = !came.includes("\n") && !(came.length > LINE_CHARS && came.includes(" "));
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !isLine || input.value.includes("\n")) return;
    event.preventDefault();
  };
  const inputmode = { email: "email", uri: "url" }[shape.format];
  const rows = Math.min(came.split("\n").length + Math.floor(came.length / LINE_CHARS), 12);
  const input = h("textarea", { rows, inputmode, spellcheck: "false", autocapitalize: "off", onkeydown, value: spells ? speltOut(came) : came });
  const shown = input.value;
  const typed = () => (spells ? input.value.replace(SPELT_OUT, (_, code) => String.fromCodePoint(parseInt(code, 16))) : input.value);
  const notes = h("div", { class: "notes" });
  const strip = () => {
    const kept = splitAtInvisible(typed()).map((part, at) => (at % 2 ? part.replace(/\P{Z}/u, "").replace(/\p{Z}/u, " ") : part)).join("");
    input.value = spells ? speltOut(kept) : kept;
    input.focus();
    changed(input);
  };
  const drawNotes = () => {
    const now = typed();
    const hidden = new Set(splitAtInvisible(now).filter((_, at) => at % 2));
    put(notes,
      hidden.size > 0 && h("p", { class: "caution" }, "Has invisible characters: ", [...hidden].slice(0, 12).map(visible), " ",
        h("button", { type: "button", class: "btn quiet", onclick: strip }, "Remove them")),
      isLine && now.endsWith("\n") && h("p", { class: "caution" }, "Ends with a line break."),
      now.length > LONG_CHARS && h("p", { class: "muted" }, `${[...now].length.toLocaleString("en")} characters. Scroll in the box to read them all.`));
  };
  input.addEventListener("input", drawNotes);
  drawNotes();
  return { element: [input, notes], input, read: () => (input.value === shown ? value : typed() || undefined) };
}

/** A decimal stays text, and a long number keeps its digits, so nothing is rounded. */
function numberFrom(typed, kind) {
  const text = (USES_COMMA ? typed.replace(",", ".") : typed).replace("−", "-");
  if (kind === "integer" && !/^[+-]?\d+$/.test(text)) throw new Unreadable("Enter a whole number, in digits only.");
  if (!DECIMAL.test(text)) throw new Unreadable("Enter a number such as 1250.5, with no other signs.");
  const tidy = text.replace(/^\+/, "").replace(/^(-?)0*(?=\d)/, "$1").replace(/^(-?)\./, "$10.").replace(/\.(?!\d)/, "");
  if (kind === "decimal") return tidy;
  if (kind === "number" && !Number.isFinite(Number(tidy))) throw new Unreadable("This number is too large.");
  if (/^-?\d+$/.test(tidy)) return parse(tidy);
  return String(Number(tidy)) === tidy ? Number(tidy) : new Numeral(tidy);
}

export function number(shape, value) {
  const shown = String(value ?? "");
  const input = h("input", { inputmode: shape.kind === "integer" ? "numeric" : "decimal", autocomplete: "off", value: shown });
  const negate = () => {
    input.value = input.value.startsWith("-") ? input.value.slice(1) : `-${input.value}`;
    changed(input);
  };
  // Some phones' number keyboards have no minus.
  const sign = !((shape.minimum ?? shape.exclusiveMinimum) >= 0)
    && h("button", { type: "button", class: "btn sign", "aria-label": "Plus or minus", onclick: negate }, "±");
  const read = () => (input.value === shown ? value : input.value.trim() ? numberFrom(input.value.trim(), shape.kind) : undefined);
  return { element: h("div", { class: "beside" }, input, sign), input, read, keepsText: true };
}

export function choice(shape, value) {
  const all = shape.enum.filter((each) => each !== null);
  const words = (each) => (typeof each === "object" || hasInvisible(String(each)) ? escaped(each) : valueInWords(each));
  const input = h("select", {}, value == null && h("option", { value: "" }, "Choose…"),
    all.map((each, at) => h("option", { value: String(at), selected: same(each, value) }, words(each))));
  const shown = input.value;
  return { element: input, input, read: () => (input.value === shown ? value : all[input.value]) };
}

/** Throws `Unreadable`. */
export function fromJson(text) {
  try {
    JSON.parse(text);
  } catch {
    throw new Unreadable("This is not valid JSON. Check its quotes, commas and brackets.");
  }
  return exactly(parse(`[${text}\n]`))[0];
}

/** What came is only a mask, so it is never put in the box. */
export function secret(shape, value) {
  const placeholder = value == null ? null : "Hidden. Type here to replace it.";
  const inputmode = { integer: "numeric", number: "decimal" }[shape.type];
  const input = h("input", { type: "password", autocomplete: "off", inputmode, placeholder });
  const read = () => {
    if (!input.value) return value;
    if (inputmode) return numberFrom(input.value.trim(), shape.type);
    return ["object", "array", "boolean"].includes(shape.type) ? fromJson(input.value) : input.value;
  };
  return { element: input, input, read };
}
