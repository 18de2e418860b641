// The inbox: the open asks that pass the filters, beside the one that is chosen.

import { openAsks } from "../asks.js";
import { empty, h, put } from "../dom.js";
import { count } from "../format.js";
import { detail } from "../inbox/detail.js";
import { Filters } from "../inbox/filters.js";
import { summary } from "../inbox/row.js";
import { stringify } from "../json.js";
import { askHref } from "../links.js";

const PAGE = 50;
// Safari refuses more than three changes of the history a second.
const SAVE_MS = 350;
const HINTS = [["/", "search"], ["j", "next"], ["k", "previous"], ["e", "edit"], ["a", "then Enter: approve"], ["d", "then Enter: deny"]];
const wide = matchMedia("(min-width: 861px)");

function tally({ total, pending, matched }, isFiltered) {
  if (isFiltered) return `${count(matched)} of ${count(total + pending)} ${matched === 1 ? "matches" : "match"}`;
  return [`${count(total)} to decide`, pending > 0 && `${count(pending)} waiting for a worker`].filter(Boolean).join(", ");
}

export default async function inbox(root, { id, query, signal, me }) {
  const filters = new Filters(query, onfilter);
  const status = h("span", { role: "status" });
  const clear = h("button", { class: "btn quiet", hidden: true, onclick: () => filters.clear() }, "Clear filters");
  const list = h("nav", { "aria-label": "Open asks" });
  const more = h("button", { class: "btn", hidden: true, onclick: showMore });
  const scroller = h("div", { class: "card ask-list", hidden: true }, list, more);
  const pane = h("div", { class: "ask-pane", onclick: onlink });
  const hints = h("p", { class: "hints muted" }, HINTS.map(([key, does]) => h("span", {}, h("kbd", {}, key), ` ${does}`)));
  const page = h("div", { class: "inbox" },
    h("div", { class: "ask-column" },
      h("h1", { class: "page-title" }, "Waiting for a decision"), filters.element,
      h("div", { class: "tally muted" }, status, clear), scroller, hints),
    pane);
  const nothing = empty("Nothing is waiting", "When an agent needs a person, it shows here at once.");
  const noMatch = empty("No ask matches", "Try fewer words, or clear the filters.");
  const rows = new Map();
  // How much of the list is loaded, and how far it is scrolled. Each entry of the history has its own.
  let place = { limit: PAGE, top: 0, ...history.state?.inbox };
  let asked, chosen, shown, saving;
  let asks = [];
  let [mustScroll, filtersChanged] = [true, false];
  // Where the chosen ask stands in the list, or stood before it closed.
  let position = 0;

  const hrefOf = (askId) => (askId ? askHref(askId) : "#/inbox") + filters.address;
  // On a phone the whole page scrolls.
  const scrolled = () => (wide.matches ? scroller : document.scrollingElement);

  function record(how = "replaceState") {
    clearTimeout(saving);
    if (!signal.aborted) history[how]({ inbox: place }, "", hrefOf(chosen));
  }

  function notePlace() {
    if (!mustScroll && scroller.offsetParent) place = { ...place, top: scrolled().scrollTop };
  }

  function onscroll() {
    notePlace();
    clearTimeout(saving);
    // The address is another's as soon as a link is followed, a moment before this view is left.
    const at = location.href;
    saving = setTimeout(() => location.href === at && record(), SAVE_MS);
  }

  function search() {
    if (!signal.aborted) openAsks.search((asked = { ...filters.values, limit: place.limit }), signal);
  }

  function onfilter() {
    place = { limit: PAGE, top: 0 };
    filtersChanged = true;
    mustScroll = wide.matches;
    record();
    search();
  }

  function showMore() {
    place = { ...place, limit: place.limit + PAGE };
    record();
    search();
  }

  function choose(askId, how) {
    shown?.abort();
    shown = new AbortController();
    chosen = askId;
    if (how) record(how);
    page.classList.toggle("chosen", Boolean(askId));
    const back = h("a", { class: "back", href: hrefOf(null), onclick: (event) => go(event, null) }, "← All asks");
    put(pane, askId && [back, detail(askId, me, AbortSignal.any([signal, shown.signal]))]);
    drawList();
  }

  /** Follows a link within the inbox, so that the list stays as it is. */
  function go(event, askId) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const from = chosen;
    mustScroll ||= !askId;
    if (askId !== chosen) choose(askId, "pushState");
    if (askId) scrollTo(0, 0);
    if (!wide.matches) (askId ? pane.querySelector("article") : rows.get(from))?.focus({ preventScroll: true });
  }

  /** A link from one ask to another keeps the filters. */
  function onlink(event) {
    const [, askId] = /^#\/asks\/([^?]+)$/.exec(event.target.closest("a")?.hash) ?? [];
    if (!askId) return;
    go(event, decodeURIComponent(askId));
    pane.querySelector("article").focus({ preventScroll: true });
  }

  function rowFor(ask) {
    if (!rows.has(ask.id)) rows.set(ask.id, h("a", { onclick: (event) => go(event, ask.id) }));
    const row = rows.get(ask.id);
    const from = stringify([ask, filters.address]);
    if (row.drawn !== from) Object.assign(put(row, summary(ask)), { drawn: from, href: hrefOf(ask.id) });
    row.setAttribute("aria-current", ask.id === chosen);
    return row;
  }

  function drawList() {
    const { found } = openAsks;
    if (found?.query !== asked) return;
    asks = found.rows;
    const ids = asks.map((ask) => ask.id);
    // After a search, the buttons beside the results must belong to one of them.
    const isStray = filtersChanged && !ids.includes(chosen);
    filtersChanged = false;
    if (wide.matches && (chosen ? isStray : asks.length)) return choose(ids[0], "replaceState");
    const listed = new Set(ids);
    for (const each of rows.keys()) if (!listed.has(each)) rows.delete(each);
    if (listed.has(chosen)) position = ids.indexOf(chosen);
    const isEmpty = found.total + found.pending === 0;
    const wanted = new Set(asks.length ? asks.map(rowFor) : [isEmpty ? nothing : noMatch]);
    // Rows that stay are not moved, so they keep the focus.
    for (const child of [...list.children]) if (!wanted.has(child)) child.remove();
    [...wanted].forEach((row, at) => list.children[at] === row || list.insertBefore(row, list.children[at] ?? null));
    const isBare = isEmpty && !filters.address;
    const words = isBare ? "" : tally(found, filters.address);
    if (status.textContent !== words) put(status, words);
    filters.offer(found.choices);
    filters.element.hidden = isBare;
    page.classList.toggle("split", !isBare);
    clear.hidden = !filters.address;
    put(more, `Show more (${count(found.matched - asks.length)} left)`).hidden = found.matched <= asks.length;
    hints.hidden = !asks.length;
    scroller.hidden = false;
    if (mustScroll && scroller.offsetParent) {
      scrolled().scrollTop = place.top;
      mustScroll = false;
    }
  }

  function move(by) {
    const at = position + (rows.has(chosen) || by < 0 ? by : 0);
    if (at >= asks.length - 1 && !more.hidden && asks.length === place.limit) showMore();
    const next = asks[Math.max(0, Math.min(at, asks.length - 1))];
    if (!next || next.id === chosen) return;
    choose(next.id, "replaceState");
    rows.get(next.id).focus();
  }

  // A letter only moves the focus: no single stray key decides anything.
  function onkeydown(event) {
    if (event.key === "Escape") {
      // In the search box it would also clear the words.
      if (event.target === filters.searchBox) event.preventDefault();
      return event.target.blur();
    }
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
    if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
    else if (event.key === "/") filters.searchBox.focus();
    else if (event.key === "e") pane.querySelector("input, textarea, select")?.focus();
    else if (["a", "d", "s"].includes(event.key)) pane.querySelector(`[data-key="${event.key}"]`)?.focus();
    else return;
    event.preventDefault();
  }

  put(root, page);
  addEventListener("keydown", onkeydown, { signal });
  addEventListener("scroll", onscroll, { signal, capture: true });
  // Before a link is followed, while the history's entry is still this one.
  for (const type of ["click", "beforeunload"]) addEventListener(type, () => (notePlace(), record()), { signal, capture: true });
  openAsks.addEventListener("change", drawList, { signal });
  openAsks.addEventListener("refused", ({ detail: error }) => put(status, `The list could not be read. ${error.message}`), { signal });
  search();
  if (id) choose(id);
}
