// JSON that never rounds an integer: one too large for a Number is a BigInt.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
// Random, so that no text can pass for a number. It never leaves this module.
const MARK = `integer-${crypto.getRandomValues(new Uint32Array(4)).join("-")}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");

export function parse(text) {
  const plain = JSON.parse(text);
  if (!/\d{16}/.test(text)) return plain;
  const marked = text.replace(TOKEN, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

export function stringify(value, indent) {
  const mark = (_, each) => {
    if (each === Infinity || each === -Infinity) throw new RangeError("A number is too large.");
    return typeof each === "bigint" ? `${MARK}${each}` : each;
  };
  return JSON.stringify(value, mark, indent)?.replace(MARKED, "$1");
}
