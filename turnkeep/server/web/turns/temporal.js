// Temporal's own events for a turn, folded away and drawn only once opened.

import { h } from "../dom.js";
import { region } from "./live.js";
import { table } from "./pieces.js";

const CLOCK = {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 3,
  hour12: false,
};
const COLUMNS = [
  ["#", (event) => String(event.event_id), "number"],
  [
    "Time",
    (event) => h("time", { title: event.time }, new Date(event.time).toLocaleTimeString([], CLOCK)),
    "mono minor",
  ],
  ["Event", (event) => event.type, "main"],
  [
    "Detail",
    (event) =>
      [event.summary, event.attempt > 1 && `attempt ${event.attempt}`, event.worker]
        .filter(Boolean)
        .join(", "),
    "minor",
  ],
];
const GONE =
  "Temporal has dropped this workflow, or cannot be reached. The timeline does not depend on it.";

export function temporalEvents() {
  let events = [];
  const total = h("span", { class: "muted" });
  const list = region((rows) =>
    rows.length ? table(COLUMNS, rows) : h("p", { class: "muted" }, GONE),
  );
  const draw = () => node.open && list.show(events);
  const node = h(
    "details",
    { class: "card pane temporal", ontoggle: draw },
    h("summary", {}, "Temporal's events ", total),
    list.node,
  );
  function show(history) {
    events = history.temporal;
    total.textContent = history.temporal_available ? events.length : "not available";
    draw();
  }
  return { node, show };
}
