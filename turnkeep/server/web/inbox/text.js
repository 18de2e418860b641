// Renders untrusted text with its invisible and bidi characters made visible.

import { h } from "../dom.js";
import { stringify } from "../json.js";

// Controls, format characters (bidi, zero-width, tags), fillers, and blanks that pass for a space.
const HIDDEN = /(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/v;
// Where such a character does show: in an emoji, or as a joiner that Persian and Indic spelling need.
const ORDINARY = [
  /(?=[\p{Emoji}])(?:\p{Extended_Pictographic}[\ufe0e\ufe0f](?!\u200d)|\p{RGI_Emoji})/v,
  /[\p{Script=Arabic}&&\p{L}]\u200c(?=[\p{Script=Arabic}&&\p{L}])/v,
  /[\u094d\u09cd\u0a4d\u0acd\u0b4d\u0bcd\u0c4d\u0ccd\u0d4d\u0dca][\u200c\u200d]/v,
];
const SCAN = new RegExp(`${ORDINARY.map((each) => each.source).join("|")}|(${HIDDEN.source})`, "gv");
const hex = (code) => code.toString(16).padStart(4, "0");

/** `text` in pieces. Each piece at an odd index is one invisible character. */
export function splitAtInvisible(text) {
  const pieces = [];
  let from = 0;
  for (const { 1: hidden, index } of HIDDEN.test(text) ? text.matchAll(SCAN) : []) {
    if (!hidden) continue;
    pieces.push(text.slice(from, index), hidden);
    from = index + hidden.length;
  }
  return [...pieces, text.slice(from)];
}

export const hasInvisible = (text) => splitAtInvisible(text).length > 1;

export const codeOf = (character) => `U+${hex(character.codePointAt(0)).toUpperCase()}`;

export const visible = (text) =>
  h("bdi", { class: "said" }, splitAtInvisible(String(text)).map((part, at) =>
    at % 2 ? h("mark", { class: "unseen", title: "An invisible character" }, codeOf(part)) : part));

/** JSON with every invisible character written as an escape. */
export const escaped = (value, indent) =>
  splitAtInvisible(stringify(value, indent)).map((part, at) =>
    at % 2 ? part.split("").map((unit) => `\\u${hex(unit.charCodeAt(0))}`).join("") : part).join("");

export const plain = (value) => (typeof value === "string" ? value : stringify(value));

export const inline = (args) =>
  Object.entries(args).map(([name, value]) => `${name}: ${plain(value)}`).join(" · ");

export const either = (words) => new Intl.ListFormat("en", { type: "disjunction" }).format(words);

export const KINDS = {
  approval: "Approval",
  question: "Question",
  unknown_outcome: "Unknown outcome",
  breakpoint: "Paused",
};

export function titleOf(ask) {
  if (ask.kind === "question") return `${ask.agent} has a question`;
  if (ask.kind === "unknown_outcome") return `Did ${ask.tool} happen?`;
  if (ask.kind === "breakpoint") return `Before ${ask.tool ?? `${ask.agent} thinks`}`;
  return ask.tool;
}

export const votersOf = (ask) => new Set(ask.decisions.slice(ask.counted_from).map((vote) => vote.by));
