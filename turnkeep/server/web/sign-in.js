// The ways in: a pasted token, a link that holds one, and single sign-on.

import { post } from "./api.js";
import { h, put } from "./dom.js";
import { brand } from "./header.js";

const KEPT_ROUTE = "turnkeep-route";
const ASK_AGAIN = "turnkeep-ask-again";

// The provider sends the browser back to the page itself, so the server never redirects anyone.
const page = () => new URL(".", location.href).href;

/** The link that was opened outlasts the visit to the provider, and a sign-in link. */
export const keepRoute = () => sessionStorage.setItem(KEPT_ROUTE, location.hash);
export const dropRoute = () => sessionStorage.removeItem(KEPT_ROUTE);

/** The provider may remember the last person, and would sign the next one in as them. */
export const askWhoNextTime = () => localStorage.setItem(ASK_AGAIN, "1");

function replaceAddress(route) {
  const address = new URL(page());
  address.hash = route || sessionStorage.getItem(KEPT_ROUTE) || "#/inbox";
  history.replaceState(null, "", address);
}

/** Takes a link's `token`, or the provider's `answer`, out of the address bar and the history. */
export function takeCredential() {
  const answer = new URLSearchParams(location.search);
  if (answer.has("state") && (answer.has("code") || answer.has("error"))) {
    replaceAddress();
    const fields = ["state", "code", "error", "error_description"].map((name) => [name, answer.get(name) ?? ""]);
    return { answer: Object.fromEntries(fields) };
  }
  const [, route, query] = /^#(\/[^?]*)?\??(.*)$/s.exec(location.hash) ?? [];
  const params = new URLSearchParams(query);
  const token = params.get("token");
  if (token === null) return null;
  params.delete("token");
  replaceAddress(route && `#${route}${params.size ? `?${params}` : ""}`);
  return { token };
}

async function startSingleSignOn() {
  keepRoute();
  const { url } = await post("/sign-in/start", { page: page(), ask_again: localStorage.getItem(ASK_AGAIN) !== null });
  location.assign(url);
}

export async function finishSingleSignOn(answer) {
  try {
    const me = await post("/sign-in/finish", { ...answer, page: page() });
    localStorage.removeItem(ASK_AGAIN);
    return me;
  } catch (error) {
    if (error.status === 403) askWhoNextTime();
    throw error;
  }
}

const card = (title, ...content) =>
  h("main", { class: "card sign-in" }, h("div", { class: "brand" }, brand()), h("h1", {}, title), content);

export function showSignIn(root, { singleSignOn, message, onSignedIn }) {
  const problem = h("p", { class: "problem", role: "alert" }, message);
  const fail = (error) => put(problem, error.message);
  const token = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    put(problem);
    post("/sign-in", { token: token.value }).then(onSignedIn, fail);
  };
  const form = h("form", { onsubmit },
    h("label", { for: "token" }, "Access token"),
    token,
    h("button", { class: singleSignOn ? "btn" : "btn primary" }, "Sign in"),
    h("p", { class: "muted" }, "No token? Your administrator makes one with ", h("code", {}, "turnkeep token create"), "."),
  );
  const onclick = () => {
    put(problem);
    startSingleSignOn().catch(fail);
  };
  const provider = h("button", { class: "btn primary", onclick }, "Continue with single sign-on");
  const ways = singleSignOn ? [provider, h("details", {}, h("summary", {}, "Use a token instead"), form)] : form;
  put(root, card("Sign in", problem, ways));
  (singleSignOn ? provider : token).focus();
}

/** Another tab has changed who is signed in. Nothing of the last person's stays on the screen. */
export function showChanged(root, before, now) {
  const describe = (who) => h("b", {}, who.name, who.prefix && ` (only ${who.prefix})`);
  put(root, card("The sign-in has changed",
    h("p", { role: "alert" }, "This tab was signed in as ", describe(before), ". Another tab has signed this browser in as ", describe(now), "."),
    h("p", { class: "muted" }, "This tab has done nothing under the new sign-in."),
    h("button", { class: "btn primary", onclick: () => location.reload() }, `Continue as ${now.name}`),
  ));
}
