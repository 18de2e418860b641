// Starts the page, and keeps what it shows in step with who is signed in.

import { actAs, connection, get, isOutage, post, sleep } from "./api.js";
import { openAsks } from "./asks.js";
import { h, put, toast } from "./dom.js";
import { dropDrafts } from "./drafts.js";
import { header } from "./header.js";
import { watchForOutages } from "./outage.js";
import { leaveView, route } from "./router.js";
import { askWhoNextTime, dropRoute, finishSingleSignOn, keepRoute, showChanged, showSignIn, takeCredential } from "./sign-in.js";

const app = document.getElementById("app");
// The tabs that share this one's cookie.
const tabs = new BroadcastChannel(`turnkeep ${new URL(".", location.href).pathname}`);
let me = null;
let bar = null;
let signedIn = new AbortController();
let checking = false;
let starts = 0;

function leave() {
  me = null;
  signedIn.abort();
  leaveView();
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  // `actAs` stays, so that a request which a view still has to send cannot go as someone else.
}

function enter(identity) {
  leave();
  actAs((me = identity));
  signedIn = new AbortController();
  dropRoute();
  bar = header(me, signOut, signedIn.signal);
  put(app, bar.node, h("main"));
  openAsks.follow(signedIn.signal);
  route(me, bar);
}

function onSignedIn(identity) {
  tabs.postMessage("signed-in");
  enter(identity);
}

/** Waits out an outage. A page that is still empty says what it waits for. */
async function patiently(request) {
  for (;;) {
    try {
      return await request();
    } catch (error) {
      if (!isOutage(error)) throw error;
      const starting = app.querySelector(".starting");
      if (starting) put(starting, `This page will open by itself when it can. ${error.message}`);
      await sleep(2);
    }
  }
}

/** `problem` is why a try at signing in failed. `otherwise` is said if the server has no reason. */
async function askToSignIn({ problem, otherwise }) {
  leave();
  keepRoute();
  const form = await patiently(() => get("/sign-in")).catch(() => ({}));
  if (me) return;
  document.title = "Sign in · turnkeep";
  showSignIn(app, { singleSignOn: form.single_sign_on, message: problem ?? form.ended ?? otherwise, onSignedIn });
}

async function start(credential) {
  const attempt = ++starts;
  let problem;
  if (credential) {
    const { token, answer } = credential;
    try {
      // The provider's answer can be used only once.
      return onSignedIn(await (answer ? finishSingleSignOn(answer) : patiently(() => post("/sign-in", { token }))));
    } catch (error) {
      problem = error.message;
    }
  }
  try {
    const identity = await patiently(() => get("/me"));
    // A sign-in link that was opened meanwhile decides who is signed in.
    if (attempt !== starts) return;
    enter(identity);
    if (problem) bar.node.after(stillSignedIn(problem));
  } catch (error) {
    if (attempt === starts) askToSignIn({ problem, otherwise: error.status === 401 ? "" : error.message });
  }
}

function stillSignedIn(problem) {
  const note = h("aside", { class: "still-signed-in", "aria-label": "Sign-in" },
    h("span", { role: "alert" }, "You are still signed in as ", h("b", {}, me.name), ". The link that you opened did not sign you in: ", problem),
    h("button", { class: "btn quiet", onclick: () => note.remove() }, "Dismiss"));
  return note;
}

/** The cookie may have ended, or become someone else's. */
async function checkWho() {
  if (!me || checking) return;
  checking = true;
  const shown = me;
  const now = await patiently(() => get("/me")).catch(() => null);
  checking = false;
  if (me !== shown) return;
  if (!now) return askToSignIn({ otherwise: "Your sign-in has ended. Sign in again." });
  if (now.name !== me.name || now.prefix !== me.prefix) {
    leave();
    document.title = "The sign-in has changed · turnkeep";
    return showChanged(app, shown, now);
  }
  if (`${now.roles}` !== `${me.roles}`) enter(now);
}

function forgetPerson() {
  leave();
  history.replaceState(null, "", "#/inbox");
  // Nothing that this person read or typed stays for the next.
  dropDrafts();
  location.reload();
}

async function signOut() {
  try {
    await post("/sign-out");
  } catch (error) {
    return toast(`You may still be signed in. ${error.message}`, "bad");
  }
  askWhoNextTime();
  tabs.postMessage("signed-out");
  forgetPerson();
}

connection.addEventListener("signed-out", checkWho);
tabs.addEventListener("message", ({ data }) => {
  if (data === "signed-out") forgetPerson();
  else checkWho();
});
addEventListener("hashchange", () => {
  const credential = takeCredential();
  if (credential) start(credential);
  else if (me) route(me, bar, { focus: true });
  else keepRoute();
});
watchForOutages(() => me && openAsks.refresh());
start(takeCredential());
