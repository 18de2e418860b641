// The files of a message that is being written: picked, dropped or pasted.

import { h, put } from "../dom.js";
import { button } from "../turns/actions.js";
import { fileSize } from "./files.js";

// The server's limits. Checking them here too spares an upload that it would refuse.
const MOST_FILES = 20;
const MOST_BYTES = 12 * 2 ** 20;
const SIGNATURES = [
  [/^\x89PNG/, "image/png"],
  [/^\xff\xd8\xff/, "image/jpeg"],
  [/^GIF8[79]a/, "image/gif"],
  [/^RIFF.{4}WEBP/s, "image/webp"],
  [/^%PDF-/, "application/pdf"],
];

// Files are too large for a draft. Kept here, they outlast all but a reload.
const unsent = new Map();

/** By content, since a name can lie, and a provider refuses an image that is not one. */
function mediaType(bytes, claimed) {
  const start = String.fromCharCode(...bytes.subarray(0, 12));
  const signed = SIGNATURES.find(([signature]) => signature.test(start));
  if (signed) return signed[1];
  try {
    if (new TextDecoder("utf-8", { fatal: true }).decode(bytes).includes("\0")) return null;
  } catch {
    return null;
  }
  return claimed && !SIGNATURES.some(([, type]) => type === claimed) ? claimed : "text/plain";
}

const base64 = (bytes) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.indexOf(",") + 1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(new Blob([bytes]));
  });

async function read(file, others) {
  const limit = `A message holds up to ${fileSize(MOST_BYTES)}.`;
  if (others.length >= MOST_FILES) throw new Error(`A message holds up to ${MOST_FILES} files. Send it in another message.`);
  if (file.size > MOST_BYTES) throw new Error(`It is too large, at ${fileSize(file.size)}. ${limit}`);
  if (others.reduce((sum, each) => sum + each.size, file.size) > MOST_BYTES)
    throw new Error(`With the other files, it is too large. ${limit} Send it in another message.`);
  const content = await file.arrayBuffer().catch(() => {
    throw new Error("It could not be read. If it is a folder, attach the files in it.");
  });
  const bytes = new Uint8Array(content);
  if (!bytes.length) throw new Error("It is empty.");
  const type = mediaType(bytes, file.type);
  if (!type) throw new Error("Models cannot read this kind of file. Convert it to PNG, JPEG, GIF, WebP, PDF or plain text (UTF-8).");
  return { name: file.name, size: file.size, media_type: type, data: await base64(bytes) };
}

/** `key` names the message, and `expected` lists the files that its draft had. */
export function attachBox(key, expected, onchange) {
  let files = unsent.get(key) ?? [];
  let reading = Promise.resolve();
  const list = h("ul", { class: "files", "aria-label": "Files to send" });
  const problems = h("div", { class: "problem", role: "alert" });
  const input = h("input", { type: "file", multiple: true, hidden: true, onchange: picked });
  const pick = button("Attach files", () => input.click());

  function draw() {
    const remove = (file) => () => {
      keep(files.filter((each) => each !== file));
      pick.focus();
    };
    const item = (file) =>
      h("li", { class: "file" },
        h("span", {}, file.name),
        h("span", { class: "muted" }, fileSize(file.size)),
        h("button", { type: "button", class: "remove", "aria-label": `Remove ${file.name}`, onclick: remove(file) }, "×"));
    put(list, files.map(item)).hidden = !files.length;
  }
  function keep(now) {
    files = now;
    if (files.length) unsent.set(key, files);
    else unsent.delete(key);
    draw();
    onchange();
  }
  function add(given) {
    const chosen = [...given];
    reading = reading.then(async () => {
      put(problems);
      for (const file of chosen) {
        await read(file, files).then(
          (made) => keep([...files, made]),
          (error) => problems.append(h("p", {}, `${file.name} was not attached. ${error.message}`)),
        );
      }
    });
  }
  function picked() {
    add(input.files);
    input.value = "";
  }

  if (expected.length && !files.length)
    put(problems, h("p", {}, `Files do not outlast a reload. Attach them again: ${expected.join(", ")}`));
  draw();
  return {
    node: h("div", { class: "attached" }, input, list, problems),
    pick,
    add,
    names: () => files.map((file) => file.name),
    /** The files, once those that are still being read have joined them. */
    read: () => reading.then(() => files),
    drop(sent) {
      put(problems);
      keep(files.filter((file) => !sent.includes(file)));
    },
  };
}

/** Passes `add` the files that are dropped on `area` or pasted in it, while `isOpen()`. */
export function takeFiles(area, add, isOpen) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  area.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    // Otherwise the browser would leave the page to show the file.
    event.preventDefault();
    event.dataTransfer.dropEffect = isOpen() ? "copy" : "none";
    area.classList.toggle("dropping", isOpen());
  });
  area.addEventListener("dragleave", () => area.classList.remove("dropping"));
  area.addEventListener("drop", (event) => {
    area.classList.remove("dropping");
    if (!hasFiles(event)) return;
    event.preventDefault();
    if (isOpen()) add(event.dataTransfer.files);
  });
  area.addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    // Office programs copy a picture of the text along with it.
    const isText = types.includes("text/plain") && types.includes("text/html");
    if (!files.length || isText || !isOpen()) return;
    event.preventDefault();
    add(files);
  });
}
