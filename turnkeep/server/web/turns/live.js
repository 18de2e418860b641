// Keeping a view up to date without taking the reader's focus or selection.

import { h } from "../dom.js";
import { stringify } from "../json.js";

const PAUSE_MS = 200;

/** Whether an event may have changed what is stored, so that a view must load again. */
export const changesStored = (event) => !["text.delta", "tool.progress"].includes(event.type);

/**
 * Runs `load` now, every few seconds while the tab shows, and whenever the returned function is
 * called. Runs never overlap. The first one's failure is thrown; a later one's shows in `root`.
 */
export async function keepFresh(root, load, signal, { seconds = 4, until = () => false } = {}) {
  root.setAttribute("aria-busy", "true");
  await load();
  root.removeAttribute("aria-busy");
  const stale = h("p", { class: "notice bad", role: "status" });
  let running = false;
  let wanted = false;
  async function refresh() {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted && !signal.aborted) {
      wanted = false;
      try {
        await load();
        stale.remove();
      } catch (error) {
        stale.textContent = `This page may be out of date. ${error.message}`;
        if (!signal.aborted) root.prepend(stale);
      }
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
    running = false;
  }
  if (!signal.aborted) {
    const timer = setInterval(() => document.hidden || until() || refresh(), seconds * 1000);
    signal.addEventListener("abort", () => clearInterval(timer));
  }
  return refresh;
}

/** A part of the page that `show(data)` draws again only when the data has changed. */
export function region(draw, node = h("div", { class: "region" })) {
  let shown;
  const focusable = () => [...node.querySelectorAll("a, button, input, summary, [tabindex]")];
  const name = (each) => each.getAttribute("href") ?? each.ariaLabel ?? each.textContent;
  function show(data) {
    const key = stringify(data);
    if (key === shown) return;
    shown = key;
    const focused = node.contains(document.activeElement) ? name(document.activeElement) : null;
    const open = [...node.querySelectorAll("details")].map((each) => each.open);
    node.replaceChildren(...[draw(data)].flat().filter(Boolean));
    node.querySelectorAll("details").forEach((each, at) => (each.open = open[at] ?? each.open));
    if (focused !== null) {
      // Not another button, if that one has gone: a second Enter would press it.
      const same = focusable().find((each) => name(each) === focused);
      (same ?? node.closest("main"))?.focus({ preventScroll: true });
    }
  }
  return { node, show };
}

/** Call it once `list` is drawn. After Back, the link that was followed is where it was, and has the focus. */
export function keepPlace(list, signal) {
  if (signal.aborted) return;
  const { place } = history.state ?? {};
  const link = place && [...list.querySelectorAll("a")].filter((each) => each.getAttribute("href") === place.href)[place.nth];
  // By the link, since newer rows may have pushed it down.
  scrollTo(0, link ? scrollY + link.getBoundingClientRect().top - place.top : (place?.scroll ?? 0));
  link?.focus({ preventScroll: true });
  list.addEventListener("click", ({ target }) => {
    const followed = target.closest("a");
    if (!followed) return;
    const href = followed.getAttribute("href");
    const nth = [...list.querySelectorAll("a")].filter((each) => each.getAttribute("href") === href).indexOf(followed);
    const { top } = followed.getBoundingClientRect();
    history.replaceState({ ...history.state, place: { href, nth, top, scroll: scrollY } }, "");
  });
}
