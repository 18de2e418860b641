// An entry's attachments: images in place, and other files as downloads.

import { address } from "../api.js";
import { h } from "../dom.js";

const IMAGES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export function fileSize(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 999_500 ? `${Math.round(bytes / 1000)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** With no `session`, the entry is in its turn's. A fork's entries name another session's turns. */
export function attachments(entry, session) {
  if (!entry.attachments.length) return null;
  const place = session ? { session } : { turn: entry.turn };
  function item(file, index) {
    const href = address("/attachment", { ...place, checkpoint: entry.checkpoint, index });
    const name = file.name ?? (IMAGES.includes(file.media_type) ? "Image" : "File");
    const image =
      IMAGES.includes(file.media_type) &&
      h("img", { src: href, alt: `Attached: ${name}`, loading: "lazy", onerror: () => image.remove() });
    const download = h("a", { href, download: "", title: `Download ${name}` }, name);
    return h("li", {}, image, h("span", { class: "file" }, download, h("span", { class: "muted" }, fileSize(file.size))));
  }
  return h("ul", { class: "files", "aria-label": "Attachments" }, entry.attachments.map(item));
}
