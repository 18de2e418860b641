// What a tool says that a call will do: a sentence, a diff, or why it could not say.

import { h } from "../dom.js";
import { visible } from "./text.js";

// More than this is folded, so that the buttons stay near.
const FOLD = { text: { lines: 6, characters: 500 }, diff: { lines: 14, characters: 900 } };
// How the worker ends a preview that is too long to keep.
const CUT = /\n\[([\d,]+) more characters are not shown\]$/;
const DIFF_LINES = { "+": "added", "-": "removed", "@": "place", "\\": "remark" };

/** An element, or null if the ask has no preview. */
export function preview(ask) {
  if (ask.preview == null && !ask.preview_changed) return null;
  return h("section", { class: "preview" },
    // An approval's `detail` says this, and is shown above.
    ask.preview_changed && ask.kind === "breakpoint" &&
      h("p", { class: "notice urgent" }, "The preview changed after this call was continued, so it has stopped again."),
    h("h3", {}, heading(ask)),
    ask.preview == null ? h("p", {}, "The tool no longer says what it will do.") : content(ask.preview, ask.preview_kind, "The preview"),
    ask.preview_kind === "failed" && ask.status === "open" && ask.kind !== "unknown_outcome" &&
      h("p", { class: "muted" }, "If you go ahead, you do so on the details below alone. If the preview works by then, you are asked again."),
    afterEdit(ask),
    ask.preview_changed && earlier(ask));
}

function heading(ask) {
  if (ask.preview == null || ask.preview_kind === "failed") return "No preview";
  return ask.status === "open" && ask.kind !== "unknown_outcome" ? "What this will do" : "What this was to do";
}

function earlier(ask) {
  const done = ask.kind === "breakpoint" ? "continued" : "approved";
  const text = ask.approved_preview;
  if (text == null) return h("p", { class: "muted" }, `It had no preview when it was ${done} before.`);
  return h("details", { class: "preview-earlier", open: ask.approved_preview_kind !== "diff" && text.length <= FOLD.text.characters },
    h("summary", {}, `What was ${done} before`),
    content(text, ask.approved_preview_kind, "The earlier preview"));
}

function afterEdit(ask) {
  const at = Math.max(...Object.keys(ask.replaced_previews ?? {}));
  const edit = ask.decisions[at];
  return edit && ask.preview != null && h("p", { class: "muted" }, "This preview was made after ", visible(edit.by), "’s edit.");
}

function content(text, kind, label) {
  const [, missing] = CUT.exec(text) ?? [];
  return [
    foldedText(text.replace(CUT, ""), kind, label, Boolean(missing)),
    missing && h("p", { class: "notice" }, `This is only the start of the preview: ${missing} more characters cannot be shown.`),
  ];
}

function foldedText(text, kind, label, isCut) {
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
  const more = count > lines ? `Show ${isCut ? "the first" : "all"} ${count.toLocaleString("en")} lines` : `Show ${isCut ? "more" : "all of it"}`;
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
