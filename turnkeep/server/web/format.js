// Times, amounts and ids, as people read them.

import { h } from "./dom.js";

const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 0.9995) return `${Math.round(Math.max(0, seconds) * 1000)} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  const whole = Math.round(seconds);
  const at = UNITS.findIndex(([, size]) => whole >= size);
  const [[name, size], next] = UNITS.slice(at);
  const rest = next ? Math.floor((whole % size) / next[1]) : 0;
  return `${Math.floor(whole / size)} ${name}${rest ? ` ${rest} ${next[0]}` : ""}`;
}

function relative(iso) {
  const past = (Date.now() - Date.parse(iso)) / 1000;
  const span = Math.abs(past);
  if (span < 60) return past > -5 ? "just now" : "in under a minute";
  const text = duration(span < 3600 ? Math.floor(span / 60) * 60 : span);
  return past > 0 ? `${text} ago` : `in ${text}`;
}

/** An element that keeps itself up to date. The time may lie ahead. */
export function ago(iso) {
  if (!iso) return h("span", { class: "muted" }, "–");
  const title = new Date(iso).toLocaleString();
  return h("time", { datetime: iso, title, "data-ago": true }, relative(iso));
}

setInterval(() => {
  for (const time of document.querySelectorAll("time[data-ago]")) {
    const text = relative(time.dateTime);
    if (time.textContent !== text) time.textContent = text;
  }
}, 5000);

export function money(dollars) {
  if (dollars == null) return "–";
  const amount = Number(dollars);
  if (amount > 0 && amount < 0.0001) return "<$0.0001";
  const digits = { minimumFractionDigits: 2, maximumFractionDigits: amount < 1 ? 4 : 2 };
  return `$${amount.toLocaleString("en-US", digits)}`;
}

export const count = (n) => (n == null ? "–" : n.toLocaleString("en-US"));
