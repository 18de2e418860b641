// Links that save a session's whole history as a file.

import { address } from "../api.js";
import { h } from "../dom.js";

const FORMATS = {
  openai: "OpenAI messages",
  anthropic: "Anthropic messages",
  "pydantic-ai": "Pydantic AI messages",
  turnkeep: "turnkeep, with agents, times and usage",
};

export function exportMenu(session, signal) {
  const close = () => (menu.open = false);
  const item = ([format, label]) => {
    const download = `${session.replace(/[^\p{L}\p{N}_-]+/gu, "-").slice(0, 100)}.${format}.json`;
    return h("li", {}, h("a", { href: address("/messages", { session, format }), download, onclick: close }, label));
  };
  const summary = h("summary", { class: "btn" }, "Export");
  function onkeydown(event) {
    if (event.key !== "Escape") return;
    close();
    summary.focus();
  }
  const menu = h("details", { class: "export", onkeydown }, summary, h("ul", { class: "card" }, Object.entries(FORMATS).map(item)));
  addEventListener("click", (event) => menu.contains(event.target) || close(), { signal });
  return menu;
}
