// What a tool says that a call will do: a sentence, a diff, or why it could not say.

import { h } from "../dom.js";
import { visible } from "./text.js";

// More than this is folded, so that the buttons stay near.
const FOLD = { text: { lines: 6, characters: 500 }, diff: { lines: 14, characters: 900 } };
const DIFF_LINES = { "+": "added", "-": "removed", "@": "place", "\\": "remark" };

/** An element, or null if the ask has no preview. */
export function preview(ask) {
  if (ask.preview == null && !ask.preview_changed) return null;
  return h("section", { class: "preview" },
    ask.preview_changed && changed(ask),
    ask.preview != null && [h("h3", {}, heading(ask)), content(ask.preview, ask.preview_kind, "The preview")],
    ask.preview_kind === "failed" && ask.status === "open" && ask.kind !== "unknown_outcome" &&
      h("p", { class: "muted" }, "If you go ahead, you do so on the details below alone. If the preview works by then, you are asked again."),
    afterEdit(ask));
}

function heading(ask) {
  if (ask.preview_kind === "failed") return "No preview";
  return ask.status === "open" && ask.kind !== "unknown_outcome" ? "What this will do" : "What this was to do";
}

function changed(ask) {
  const before = ask.kind === "breakpoint" ? "resumed" : "approved";
  return h("div", { class: "preview-changed" },
    h("h3", {}, `The preview changed after this was ${before}`),
    h("p", {}, "So it was stopped, to ask again.",
      ask.approved_preview == null && " It had no preview then.",
      ask.preview == null && " It has no preview now."),
    ask.approved_preview != null && h("details", { open: ask.approved_preview_kind !== "diff" },
      h("summary", {}, `What was ${before} before`),
      content(ask.approved_preview, ask.approved_preview_kind, "The earlier preview")));
}

function afterEdit(ask) {
  const at = Math.max(...Object.keys(ask.replaced_previews ?? {}));
  const edit = ask.decisions[at];
  return edit && ask.preview != null && h("p", { class: "muted" }, "This preview was made after ", visible(edit.by), "’s edit.");
}

function content(text, kind, label) {
  const isDiff = kind === "diff";
  const draw = isDiff ? diff : (part) => visible(part.replaceAll("\r\n", "\n"));
  const { lines, characters } = FOLD[isDiff ? "diff" : "text"];
  const whole = text.replace(/\n$/, "");
  const start = [...whole.split("\n", lines).join("\n")].slice(0, characters).join("");
  const box = h("div", { class: "preview-content", "data-kind": kind, role: "group", "aria-label": label, tabindex: 0 });
  if (start === whole) {
    box.append(draw(whole));
    return box;
  }
  const count = whole.split("\n").length;
  const more = count > lines ? `Show all ${count.toLocaleString("en")} lines` : "Show all of it";
  const button = h("button", { type: "button", class: "btn quiet", onclick: () => show(button.ariaExpanded !== "true") });
  function show(all) {
    box.replaceChildren(draw(all ? whole : `${start}…`));
    button.textContent = all ? "Show less" : more;
    button.ariaExpanded = String(all);
  }
  show(false);
  return [box, button];
}

// Only the first two lines name the file. A later "--- x" is a removed line.
const diff = (text) =>
  h("div", { class: "preview-lines" }, text.split("\n").map((line, at) =>
    h("div", { "data-line": at < 2 ? "file" : DIFF_LINES[line[0]] },
      visible(line.replace(/\r$/, "")),
      line.endsWith("\r") && h("span", { class: "muted", title: "A Windows line ending" }, "␍"))));
