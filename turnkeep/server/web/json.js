// JSON that never rounds an integer: one too large for a Number is a BigInt.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
// Random, so that no text can pass for a number. It never leaves this module.
const MARK = `number-${crypto.getRandomValues(new Uint32Array(4)).join("-")}:`;
const MARKED = new RegExp(`"${MARK}([\\d.eE+-]+)"`, "g");
// A Number rounds a long number, and writes 1.0 or 1e+16 back as an integer.
const MAY_CHANGE = /[\d.]{16}|\.0[\s,}\]]|\d[eE]\+/;

/** A number as it was written, where a Number would change it. `stringify` writes it back. */
export class Numeral {
  constructor(text) {
    this.text = text;
  }

  toString() {
    return this.text;
  }
}

/** By parsed object or list: the Numerals that its Numbers were read from. */
const numerals = new WeakMap();

export function parse(text) {
  const plain = JSON.parse(text);
  if (!MAY_CHANGE.test(text)) return plain;
  const marked = text.replace(TOKEN, (token) =>
    token[0] === '"' || (token.length < 16 && String(Number(token)) === token) ? token : `"${MARK}${token}"`,
  );
  return JSON.parse(marked, function (key, value) {
    if (typeof value !== "string" || !value.startsWith(MARK)) return value;
    const token = value.slice(MARK.length);
    if (/^-?\d+$/.test(token)) return Number.isSafeInteger(Number(token)) ? Number(token) : BigInt(token);
    if (!numerals.has(this)) numerals.set(this, new Map());
    numerals.get(this).set(key, new Numeral(token));
    return Number(token);
  });
}

/** A copy of what `parse` gave, with a Numeral for each number that would not go back as it came. */
export function exactly(value) {
  if (value === null || typeof value !== "object" || value instanceof Numeral) return value;
  const pairs = Object.entries(value).map(([key, each]) => [key, numerals.get(value)?.get(key) ?? exactly(each)]);
  return Array.isArray(value) ? pairs.map(([, each]) => each) : Object.fromEntries(pairs);
}

export function stringify(value, indent) {
  const mark = (_, each) => {
    if (each === Infinity || each === -Infinity) throw new RangeError("A number is too large.");
    return typeof each === "bigint" || each instanceof Numeral ? `${MARK}${each}` : each;
  };
  return JSON.stringify(value, mark, indent)?.replace(MARKED, "$1");
}
