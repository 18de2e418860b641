// The inbox: the open asks, beside the one that is chosen.

import { openAsks } from "../asks.js";
import { badge, empty, h, put } from "../dom.js";
import { ago } from "../format.js";
import { wanted as answerWanted } from "../inbox/answer.js";
import { detail } from "../inbox/detail.js";
import { KINDS, inline, titleOf, visible, votersOf } from "../inbox/text.js";
import { stringify } from "../json.js";
import { askHref } from "../links.js";

const GIST_CHARS = 140;
const HINTS = [["j", "next"], ["k", "previous"], ["e", "edit"], ["a", "then Enter: approve"], ["d", "then Enter: deny"]];
const wide = matchMedia("(min-width: 861px)");

function summary(ask) {
  const gist = ask.kind === "question" || !ask.tool ? (ask.detail ?? "") : inline(ask.args);
  const flags = [
    answerWanted(ask) && badge("queued", answerWanted(ask)),
    ask.escalated && badge("escalated", "Escalated"),
    ask.later_messages.length > 0 && badge("waiting", "New message"),
    ask.late_result && badge("ok", "Result came late"),
    ask.policy.quorum > 1 && badge("queued", `${votersOf(ask).size} of ${ask.policy.quorum} votes`),
  ].filter(Boolean);
  return [
    h("div", { class: "line" }, h("b", {}, visible(ask.kind === "unknown_outcome" ? ask.tool : titleOf(ask))), badge(ask.kind, KINDS[ask.kind])),
    h("div", { class: "line" }, h("span", {}, visible(gist.slice(0, GIST_CHARS)))),
    h("div", { class: "line muted" }, h("span", {}, visible(ask.session)), ago(ask.opened_at)),
    flags.length > 0 && h("div", { class: "flags" }, flags),
  ];
}

export default async function inbox(root, { id, signal, me }) {
  const list = h("nav", { class: "card ask-list", "aria-label": "Open asks" });
  const more = h("button", { class: "btn", hidden: true, onclick: () => openAsks.showMore() }, "Show more");
  const pane = h("div", { class: "ask-pane" });
  const hints = h("p", { class: "hints muted" }, HINTS.map(([key, does]) => h("span", {}, h("kbd", {}, key), ` ${does}`)));
  const page = h("div", { class: "inbox" },
    h("div", { class: "ask-column" }, h("h1", { class: "page-title" }, "Waiting for a decision"), list, more, hints), pane);
  const nothing = empty("Nothing is waiting", "When an agent needs a person, it shows here at once.");
  const rows = new Map();
  let chosen, shown;
  // Where the chosen ask stands in the list, or stood before it closed.
  let place = 0;

  function choose(askId, record) {
    shown?.abort();
    shown = new AbortController();
    chosen = askId;
    if (record) history[record](null, "", askHref(askId));
    page.classList.add("chosen");
    put(pane, h("a", { class: "back", href: "#/inbox" }, "← All asks"), detail(askId, me, AbortSignal.any([signal, shown.signal])));
    drawList();
  }

  function rowFor(ask) {
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      if (ask.id !== chosen) choose(ask.id, "pushState");
      scrollTo(0, 0);
    };
    if (!rows.has(ask.id)) rows.set(ask.id, h("a", { href: askHref(ask.id), onclick }));
    const row = rows.get(ask.id);
    const from = stringify([ask.version, ask.digest, ask.escalated, ask.later_messages.length, ask.late_result]);
    if (row.drawn !== from) put(row, summary(ask)).drawn = from;
    row.setAttribute("aria-current", ask.id === chosen);
    return row;
  }

  function drawList() {
    const asks = openAsks.list;
    list.hidden = !asks;
    if (!asks) return;
    if (!chosen && asks.length && wide.matches) return choose(asks[0].id, "replaceState");
    const ids = asks.map((ask) => ask.id);
    for (const each of rows.keys()) if (!ids.includes(each)) rows.delete(each);
    if (ids.includes(chosen)) place = ids.indexOf(chosen);
    const wanted = asks.length ? asks.map(rowFor) : [nothing];
    // Rows that stay are not moved, so they keep the focus.
    for (const child of [...list.children]) if (!wanted.includes(child)) child.remove();
    wanted.forEach((row, at) => list.children[at] === row || list.insertBefore(row, list.children[at] ?? null));
    more.hidden = !openAsks.more;
    hints.hidden = !asks.length;
  }

  function move(by) {
    const asks = openAsks.list ?? [];
    const at = place + (rows.has(chosen) || by < 0 ? by : 0);
    const next = asks[Math.max(0, Math.min(at, asks.length - 1))];
    if (!next || next.id === chosen) return;
    choose(next.id, "replaceState");
    rows.get(next.id).focus();
  }

  // A letter only moves the focus: no single stray key decides anything.
  function onkeydown(event) {
    if (event.key === "Escape") return event.target.blur();
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
    if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
    else if (event.key === "e") pane.querySelector("input, textarea, select")?.focus();
    else if (["a", "d", "s"].includes(event.key)) pane.querySelector(`[data-key="${event.key}"]`)?.focus();
    else return;
    event.preventDefault();
  }

  put(root, page);
  addEventListener("keydown", onkeydown, { signal });
  openAsks.addEventListener("change", drawList, { signal });
  if (id) choose(id);
  else drawList();
}
