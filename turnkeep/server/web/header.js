// The bar above every page: the tabs, who is signed in, and how far their credential reaches.

import { openAsks } from "./asks.js";
import { h, put } from "./dom.js";

export const TABS = {
  inbox: "Inbox", turns: "Turns", sessions: "Sessions", schedules: "Schedules", overview: "Overview", usage: "Usage", audit: "Audit",
};

export const brand = () => [h("img", { src: "web/icon.svg", alt: "", width: 24, height: 24 }), "turnkeep"];

function skip(event) {
  // The fragment holds the route, so the link must not change it.
  event.preventDefault();
  document.querySelector("main").focus();
}

/** `show(tab, title)` marks the current tab and names the browser's. */
export function header(me, signOut, signal) {
  const count = h("span", { class: "nav-count", hidden: true });
  const links = Object.entries(TABS).map(([tab, title]) =>
    h("a", { href: `#/${tab}`, "data-tab": tab }, title, tab === "inbox" && count));
  const roles = me.roles.join(", ");
  const node = h("header", {},
    h("div", { class: "top" },
      h("a", { class: "btn skip", href: "#main", onclick: skip }, "Skip to the content"),
      h("a", { class: "brand", href: "#/inbox" }, brand()),
      h("nav", { "aria-label": "Main" }, links),
      h("span", { class: "who", title: `${me.name}: ${roles}. App: ${me.app}` }, h("b", {}, me.name), " ", h("span", { class: "muted" }, roles)),
      h("button", { class: "btn quiet", onclick: signOut }, "Sign out"),
    ),
    me.prefix ? h("p", { class: "confined" }, "Lists and totals cover only sessions starting ", h("b", {}, me.prefix)) : null,
  );
  let [pageTitle, total] = ["", 0];
  const name = () => (document.title = `${total ? `(${total}) ` : ""}${pageTitle} · turnkeep`);
  openAsks.addEventListener("change", () => {
    total = openAsks.total ?? 0;
    put(count, total.toLocaleString()).hidden = !total;
    name();
  }, { signal });
  function show(tab, title) {
    for (const link of links) link.setAttribute("aria-current", link.dataset.tab === tab ? "page" : "false");
    pageTitle = title;
    name();
  }
  return { node, show };
}
