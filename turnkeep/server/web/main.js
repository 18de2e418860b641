// The app shell: sign-in, the navigation bar, the outage notice and the router.

import { connection, get, isOutage, post, sleep } from "./api.js";
import { openAsks } from "./asks.js";
import { empty, h, put, toast } from "./dom.js";
import { dropDrafts } from "./drafts.js";

// Each route's view without and with an id, and the tab that it belongs to.
const ROUTES = new Map([
  ["inbox", ["inbox", null, "inbox"]],
  ["asks", ["inbox", "inbox", "inbox"]],
  ["turns", ["turns", "turn", "turns"]],
  ["sessions", ["sessions", "session", "sessions"]],
  ["schedules", ["schedules", null, "schedules"]],
  ["overview", ["overview", null, "overview"]],
  ["usage", ["usage", null, "usage"]],
  ["audit", ["audit", null, "audit"]],
]);
const TABS = {
  inbox: "Inbox", turns: "Turns", sessions: "Sessions", schedules: "Schedules", overview: "Overview", usage: "Usage", audit: "Audit",
};
const KEPT_ROUTE = "turnkeep-route";

const app = document.getElementById("app");
const outage = document.getElementById("outage");
const brand = () => [h("img", { src: "web/icon.svg", alt: "", width: 24, height: 24 }), "turnkeep"];
let me = null;
let signedIn = new AbortController();
let visit = new AbortController();

/** Takes a sign-in link's token out of the address bar and the history. */
function takeToken() {
  const [, route, query] = /^#(\/[^?]*)?\??(.*)$/s.exec(location.hash) ?? [];
  const params = new URLSearchParams(query);
  const token = params.get("token");
  if (token === null) return null;
  params.delete("token");
  const kept = route ? `#${route}${params.size ? `?${params}` : ""}` : sessionStorage.getItem(KEPT_ROUTE);
  history.replaceState(null, "", kept || "#/inbox");
  return token;
}

function leave() {
  me = null;
  signedIn.abort();
  visit.abort();
}

function showSignIn(message) {
  leave();
  document.title = "Sign in · turnkeep";
  sessionStorage.setItem(KEPT_ROUTE, location.hash);
  const token = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const problem = h("p", { class: "problem", role: "alert" }, message);
  const onsubmit = (event) => {
    event.preventDefault();
    post("/sign-in", { token: token.value }).then(showFrame, (error) => put(problem, error.message));
  };
  put(app, h("form", { class: "card sign-in", onsubmit },
    h("div", { class: "brand" }, brand()),
    h("h1", {}, "Sign in"),
    h("label", { for: "token" }, "Access token"),
    token,
    problem,
    h("button", { class: "btn primary" }, "Sign in"),
    h("p", { class: "muted" }, "No token? Your administrator makes one with ", h("code", {}, "turnkeep token create"), "."),
  ));
  token.focus();
}

function signOut() {
  const done = () => {
    history.replaceState(null, "", "#/inbox");
    // Nothing that this person read or typed stays for the next.
    dropDrafts();
    location.reload();
  };
  post("/sign-out").then(done, (error) => toast(error.message, "bad"));
}

function showFrame(identity) {
  leave();
  me = identity;
  signedIn = new AbortController();
  sessionStorage.removeItem(KEPT_ROUTE);
  document.title = "turnkeep";
  const waiting = h("span", { class: "nav-count", hidden: true });
  put(app,
    h("header", { class: "top" },
      h("a", { class: "brand", href: "#/inbox" }, brand()),
      h("nav", { "aria-label": "Main" }, Object.entries(TABS).map(([tab, title]) =>
        h("a", { href: `#/${tab}`, "data-tab": tab }, title, tab === "inbox" && waiting))),
      h("span", { class: "who", title: `App: ${me.app}` }, h("b", {}, me.name), " ", h("span", { class: "muted" }, me.roles.join(", "))),
      h("button", { class: "btn quiet", onclick: signOut }, "Sign out"),
    ),
    h("main"),
  );
  openAsks.addEventListener("change", () => {
    const total = `${openAsks.list.length}${openAsks.more ? "+" : ""}`;
    put(waiting, total).hidden = total === "0";
    document.title = total === "0" ? "turnkeep" : `(${total}) turnkeep`;
  }, { signal: signedIn.signal });
  openAsks.follow(signedIn.signal);
  route();
}

async function route() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [, name, id, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash);
  const [list, one, tab] = ROUTES.get(name || "inbox") ?? [];
  for (const link of app.querySelectorAll("[data-tab]")) {
    link.setAttribute("aria-current", link.dataset.tab === tab ? "page" : "false");
  }
  const root = h("main");
  app.querySelector("main").replaceWith(root);
  const view = id ? one : list;
  if (!view) return put(root, empty("There is no such page", "Check the link, or choose a tab above."));
  try {
    const { default: show } = await import(`./views/${view}.js`);
    if (signal.aborted) return;
    await show(root, { id: id ? decodeURIComponent(id) : undefined, query: new URLSearchParams(query), signal, me });
  } catch (error) {
    if (signal.aborted) return;
    const again = h("button", { class: "btn", onclick: () => location.reload() }, "Try again");
    const notice = empty(error.status === 404 ? "Not found" : "This page could not be shown", error.message);
    put(root, notice);
    notice.append(again);
    if (isOutage(error)) sleep(2).then(() => signal.aborted || route());
    else if (error.status === undefined && !(error instanceof URIError)) throw error;
  }
}

async function start(token) {
  for (;;) {
    try {
      return showFrame(await (token === null ? get("/me") : post("/sign-in", { token })));
    } catch (error) {
      if (!isOutage(error)) return showSignIn(token === null && error.status === 401 ? "" : error.message);
      await sleep(2);
    }
  }
}

connection.addEventListener("up", () => (outage.hidden = true));
connection.addEventListener("down", () => {
  // The refresh retries until it succeeds, and that success hides the outage notice.
  if (outage.hidden && me) sleep(2).then(() => openAsks.refresh());
  outage.hidden = false;
});
connection.addEventListener("signed-out", () => me && showSignIn("Your sign-in has ended. Sign in again."));
addEventListener("hashchange", () => {
  const token = takeToken();
  if (token !== null) start(token);
  else if (me) route();
  else sessionStorage.setItem(KEPT_ROUTE, location.hash);
});
start(takeToken());
