// Shows the view that the address's fragment names.

import { isOutage, sleep } from "./api.js";
import { empty, h, put } from "./dom.js";
import { TABS } from "./header.js";

// Each route's view without and with an id, the tab that it belongs to, and what the id names.
const ROUTES = new Map([
  ["inbox", ["inbox", null, "inbox"]],
  ["asks", ["inbox", "inbox", "inbox"]],
  ["turns", ["turns", "turn", "turns", "Turn"]],
  ["sessions", ["sessions", "session", "sessions", "Session"]],
  ["schedules", ["schedules", null, "schedules"]],
  ["overview", ["overview", null, "overview"]],
  ["usage", ["usage", null, "usage"]],
  ["audit", ["audit", null, "audit"]],
]);
const RELOADED_FOR = "turnkeep-reloaded-for";

let visit = new AbortController();

export const leaveView = () => visit.abort();

/** With `focus`, the new page takes the focus, unless its view or the person moves it first. */
export async function route(me, header, { focus = false } = {}) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [, name, rawId, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash);
  const [list, one, tab, noun] = ROUTES.get(name || "inbox") ?? [];
  const id = decoded(rawId);
  const view = rawId ? id && one : list;
  const title = !view ? "No such page" : id && noun ? `${noun} ${id}` : TABS[tab];
  header.show(tab, title);
  const root = h("main", { id: "main", tabindex: -1, "aria-label": title });
  document.querySelector("main").replaceWith(root);
  if (focus) root.focus({ preventScroll: true });
  if (!view) return put(root, empty("There is no such page", "Check the link, or choose a tab above."));
  try {
    const show = await load(view, root, signal);
    if (!signal.aborted) await show(root, { id, query: new URLSearchParams(query), signal, me });
  } catch (error) {
    if (signal.aborted) return;
    const notice = empty(error.status === 404 ? "Not found" : "This page could not be shown", error.message);
    const isRefused = [403, 422].includes(error.status);
    if (!isRefused) notice.append(h("button", { class: "btn", onclick: () => location.reload() }, "Try again"));
    put(root, notice);
    if (isOutage(error)) {
      await sleep(2);
      if (!signal.aborted) route(me, header, { focus: root.contains(document.activeElement) });
    } else if (error.status === undefined) throw error;
  }
}

function decoded(id) {
  try {
    return decodeURIComponent(id) || undefined;
  } catch {
    return undefined;
  }
}

/** A browser never fetches a module again once that has failed, so only a reload mends it. */
async function load(view, root, signal) {
  const file = new URL(`views/${view}.js`, import.meta.url);
  try {
    const module = await import(file);
    sessionStorage.removeItem(RELOADED_FOR);
    return module.default;
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    put(root, empty("This page could not be loaded", "It will open by itself when the server answers."));
    const answers = () => fetch(file, { method: "HEAD" }).then(({ status }) => status < 500, () => false);
    let waited = false;
    for (; !signal.aborted && !(await answers()); waited = true) await sleep(2);
    // If a reload did not help while the server was up, the file itself is at fault.
    if (signal.aborted || (!waited && sessionStorage.getItem(RELOADED_FOR) === view)) {
      sessionStorage.removeItem(RELOADED_FOR);
      throw Object.assign(new Error("A part of it is missing from the server. Tell your administrator."), { status: 500 });
    }
    sessionStorage.setItem(RELOADED_FOR, view);
    location.reload();
    return () => {};
  }
}
