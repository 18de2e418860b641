// The notice that names what is not answering, and goes when it is back.

import { connection, get, isOutage } from "./api.js";

const WELL_SECONDS = 5;
const DOWN_SECONDS = 2;
const ANSWER_SECONDS = 10;
const NOTICES = {
  server: "The server is not answering, so this page may be out of date.",
  redis: "Redis, which keeps the sessions, is not answering. Nothing can be read or changed, so this page may be out of date.",
  temporal: "Temporal, which runs the turns, is not answering. No turn can start or move on until it is back.",
  database: "The database is not answering. Reports and older sessions may be missing or out of date.",
};

const notice = document.getElementById("outage");

async function partsDown() {
  try {
    return (await get("/health", null, { seconds: ANSWER_SECONDS })).down;
  } catch (error) {
    return isOutage(error) ? ["server"] : [];
  }
}

/** Checks for as long as the page is open. `onRecovery` is called when the notice goes. */
export function watchForOutages(onRecovery) {
  let timer;
  let checking = false;
  async function check() {
    if (checking || document.hidden) return;
    checking = true;
    clearTimeout(timer);
    const down = await partsDown();
    const text = down.length ? `${down.map((part) => NOTICES[part]).join(" ")} Trying again…` : "";
    // A screen reader reads an alert out each time that it is set.
    if (text !== notice.textContent) {
      notice.hidden = !text;
      notice.textContent = text;
      if (!text) onRecovery();
    }
    checking = false;
    timer = setTimeout(check, (text ? DOWN_SECONDS : WELL_SECONDS) * 1000);
  }
  connection.addEventListener("down", () => notice.hidden && check());
  document.addEventListener("visibilitychange", check);
  check();
}
