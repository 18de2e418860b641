// Compares and merges JSON values.

import { Numeral, stringify } from "../json.js";

export const isNumber = (value) => ["number", "bigint"].includes(typeof value) || value instanceof Numeral;
export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value) && !isNumber(value);
export const own = (object, name) => (Object.hasOwn(object ?? {}, name) ? object[name] : undefined);
const namesOf = (...objects) => [...new Set(objects.flatMap((each) => Object.keys(each ?? {})))];
export const objectOf = (pairs) => Object.fromEntries(pairs.filter(([, value]) => value !== undefined));

/** Each `{path, before, after}` in which two values differ. */
export function changes(before, after, path = []) {
  if (isObject(before) && isObject(after)) {
    return namesOf(before, after).flatMap((name) => changes(own(before, name), own(after, name), [...path, name]));
  }
  if (Array.isArray(before) && Array.isArray(after)) {
    // Items that only moved, because one was added or removed before them, have not changed.
    const shorter = Math.min(before.length, after.length);
    let [start, end] = [0, 0];
    while (start < shorter && same(before[start], after[start])) start++;
    while (start + end < shorter && same(before.at(-1 - end), after.at(-1 - end))) end++;
    const [from, to] = [before, after].map((list) => list.slice(start, list.length - end));
    return (from.length > to.length ? from : to).flatMap((_, at) => changes(from[at], to[at], [...path, start + at]));
  }
  return stringify(before) === stringify(after) ? [] : [{ path, before, after }];
}

export function same(a, b) {
  if (isObject(a) && isObject(b)) return namesOf(a, b).every((name) => same(own(a, name), own(b, name)));
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((item, at) => same(item, b[at]));
  return stringify(a) === stringify(b);
}

/** Both people's changes to `base`. Where both changed a value, theirs stands. */
export function merged(base, mine, theirs) {
  if (same(base, theirs)) return mine;
  if (![base, mine, theirs].every(isObject)) return theirs;
  return objectOf(namesOf(theirs, mine).map((name) => [name, merged(...[base, mine, theirs].map((each) => own(each, name)))]));
}
