// The controls for dates, times and lengths of time. See inputs.js.
//
// A time is shown in the zone that it came in. Only a person's own choice changes that zone.

import { h, put } from "../dom.js";
import { Unreadable, text } from "./inputs.js";

const CLOCK = /^(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d:\d\d(?::\d\d)?)(\.\d+)?(Z|[+-]\d\d:\d\d)?$/;
const HOURS = [...Array(27).keys()].map((at) => at - 12).concat(-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75);
const LOCAL = "local";
const UNITS = { seconds: 1, minutes: 60, hours: 3600, days: 86400 };
const YEAR = 365 * UNITS.days;

const two = (number) => String(number).padStart(2, "0");
const offsetOf = (minutes) =>
  minutes ? `${minutes < 0 ? "-" : "+"}${two(Math.floor(Math.abs(minutes) / 60))}:${two(Math.abs(minutes) % 60)}` : "Z";
const zoneInWords = (zone) => (zone === "Z" ? "UTC" : zone ? `UTC${zone}` : "No time zone");
const withSeconds = (clock) => clock.replace(/(^|T)\d\d:\d\d$/, "$&:00");

function dayInWords(day) {
  const moment = new Date(`${day}T00:00Z`);
  return Number.isNaN(moment.getTime()) ? null : moment.toLocaleDateString([], { dateStyle: "long", timeZone: "UTC" });
}

/** In the largest unit that keeps it whole. Null if it is negative or has a part of a second. */
function lengthOf(iso) {
  const parts = /^P(?:(\d+)Y)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?)?$/.exec(iso);
  if (!parts) return null;
  const total = [YEAR, UNITS.days, 3600, 60, 1].reduce((sum, size, at) => sum + size * (parts[at + 1] ?? 0), 0);
  const unit = total ? Object.keys(UNITS).findLast((name) => total % UNITS[name] === 0) : "minutes";
  return [total / UNITS[unit], unit];
}

/** A date, a time or a length of time, in its own zone. Null for any other value. */
export function timeInWords(kind, value) {
  if (kind === "date") return dayInWords(value);
  if (kind === "duration") return lengthOf(value)?.join(" ").replace(/^(1 \w+)s$/, "$1") ?? null;
  const [, day, time, fraction = "", zone] = (["time", "date-time"].includes(kind) && CLOCK.exec(value)) || [];
  return time ? [day && dayInWords(day), (time + fraction).replace(/^(.{5}):00$/, "$1"), zone && zoneInWords(zone)].filter(Boolean).join(", ") : null;
}

function picked(input, what) {
  if (input.validity.badInput || input.validity.rangeOverflow) throw new Unreadable(`Enter a whole ${what} that exists.`);
  return input.value;
}

export function date(shape, value) {
  const input = h("input", { type: "date", max: "9999-12-31", value: value ?? "" });
  if (input.value !== (value ?? "")) return text(shape, value);
  // A browser may write 2 January as 01/02 or as 02/01.
  const note = h("span", { class: "muted" }, dayInWords(input.value));
  input.addEventListener("input", () => put(note, dayInWords(input.value)));
  return { element: h("div", { class: "beside wraps" }, input, note), input, read: () => picked(input, "date") || (value ? undefined : value) };
}

/** The offset that this browser's zone has on that day. */
function localOffset(clock) {
  const moment = new Date(clock);
  if (`${two(moment.getHours())}:${two(moment.getMinutes())}` !== clock.slice(11, 16)) {
    throw new Unreadable("The clocks skip this time where you are. Choose another.");
  }
  return offsetOf(-Math.round(moment.getTimezoneOffset()));
}

export function clock(shape, value) {
  const hasDate = shape.kind === "date-time";
  const [, day, time = "", fraction = "", came = value || !hasDate ? "" : LOCAL] = CLOCK.exec(value ?? "") ?? [];
  const input = h("input", {
    type: hasDate ? "datetime-local" : "time",
    max: hasDate ? "9999-12-31T23:59:59" : null,
    step: /^.{6}(?!00)/.test(time) ? 1 : null,
    value: [day, time.replace(/^(.{5}):00$/, "$1")].filter(Boolean).join("T"),
  });
  if (value != null && !input.value) return text(shape, value);
  const shown = input.value;
  const offsets = HOURS.toSorted((a, b) => a - b).map((hours) => offsetOf(hours * 60));
  const words = (each) => (each === LOCAL ? `Mine: ${Intl.DateTimeFormat().resolvedOptions().timeZone}` : zoneInWords(each));
  const zone = h("select", { "aria-label": "Time zone" }, [...new Set([...(hasDate ? [LOCAL] : []), "", ...offsets, came])].map((each) =>
    h("option", { value: each, selected: each === came }, words(each))));
  const read = () => {
    const now = picked(input, hasDate ? "date and time" : "time");
    if (now === shown && zone.value === came) return value;
    if (!now) return undefined;
    return withSeconds(now) + (now === shown ? fraction : "") + (zone.value === LOCAL ? localOffset(now) : zone.value);
  };
  const note = h("p", { class: "muted" });
  const drawNote = () => {
    let now;
    try {
      now = read();
    } catch {
      // The problem is shown when the form is read.
    }
    const [, , , part, offset] = CLOCK.exec(now ?? "") ?? [];
    const moment = new Date(now);
    const elsewhere = hasDate && offset && offset !== offsetOf(-moment.getTimezoneOffset());
    put(note,
      part && `Exactly ${timeInWords(shape.kind, now)}. `,
      offset && zone.value === LOCAL && `That is ${zoneInWords(offset)} on that day.`,
      elsewhere && `Where you are, that is ${moment.toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}.`);
  };
  drawNote();
  return { element: [h("div", { class: "beside wraps", oninput: drawNote }, input, zone), note], input, read };
}

/** As Pydantic writes it, so that the tool's check does not seem to have changed it. */
function isoDuration(total) {
  const part = (size, within, letter) => (Math.floor((total % within) / size) || "") && `${Math.floor((total % within) / size)}${letter}`;
  const time = part(3600, UNITS.days, "H") + part(60, 3600, "M") + part(1, 60, "S");
  return total ? `P${part(YEAR, Infinity, "Y")}${part(UNITS.days, YEAR, "D")}${time && `T${time}`}` : "PT0S";
}

export function duration(shape, value) {
  const [count, came] = lengthOf(value ?? "P") ?? [];
  if (!came) return text(shape, value);
  const shown = value == null ? "" : String(count);
  const input = h("input", { inputmode: "numeric", autocomplete: "off", value: shown });
  const unit = h("select", { "aria-label": "Unit" }, Object.keys(UNITS).map((name) => h("option", { selected: name === came }, name)));
  const read = () => {
    const typed = input.value.trim();
    if (typed === shown && unit.value === came) return value;
    if (!/^\d{0,9}$/.test(typed)) throw new Unreadable("Enter a whole number. For a part, choose a smaller unit.");
    return typed ? isoDuration(typed * UNITS[unit.value]) : undefined;
  };
  return { element: h("div", { class: "beside" }, input, unit), input, read, keepsText: true };
}
