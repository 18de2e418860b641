// Markdown as elements. They are built from the parser's tokens, so no text is ever read as HTML.

import { h } from "../dom.js";
import MarkdownIt from "../vendor/markdown-it/markdown-it.js";

const SAFE_LINK = /^(https?:\/\/|mailto:)/i;
const PLAIN = new Set(["p", "blockquote", "ul", "li", "em", "strong", "s", "thead", "tbody", "tr", "hr"]);

const parser = new MarkdownIt({ html: false, linkify: true });
// Any other link stays as it was written. A relative one could lead into this page or its API.
parser.validateLink = (url) => SAFE_LINK.test(url);
// A file's name, such as setup.py, looks like a host's.
parser.linkify.set({ fuzzyLink: false });

const link = (href, ...content) =>
  h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, ...content);

function element(token, parent) {
  const { type, tag, content } = token;
  if (type === "softbreak" || type === "hardbreak") return h("br");
  if (type === "code_inline") return h("code", {}, content);
  if (tag === "code") return h("pre", { tabindex: 0 }, h("code", {}, content.replace(/\n$/, "")));
  if (tag === "a") return link(token.attrGet("href"));
  if (tag === "img") {
    // Loading it would tell its host whatever the model put in the address.
    const label = content ? `Image: ${content}` : "Image";
    return parent.closest("a") ? label : link(token.attrGet("src"), label);
  }
  // The page's own outline stays as it is.
  if (type === "heading_open") return h("p", { class: `heading ${tag}` });
  if (tag === "ol") return h("ol", { start: token.attrGet("start") });
  if (tag === "table") return h("table", { tabindex: 0 });
  if (tag === "th" || tag === "td") return h(tag, { class: token.attrGet("style")?.replace("text-align:", "to-") });
  if (PLAIN.has(tag)) return h(tag);
  return token.nesting ? h("span") : content;
}

function build(tokens, root) {
  let parent = root;
  for (const token of tokens) {
    if (token.hidden) continue;
    if (token.type === "inline") build(token.children, parent);
    else if (token.nesting < 0) parent = parent.parentNode;
    else {
      const made = element(token, parent);
      parent.append(made);
      if (token.nesting > 0) parent = made;
    }
  }
  return root;
}

function isJson(text) {
  try {
    return /^\s*[[{]/.test(text) && Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}

function blocksOf(text) {
  // A typed answer is JSON, whose backslashes and asterisks Markdown would drop.
  const tokens = isJson(text) ? null : parser.parse(text, {});
  // The parser leaves out whatever is nested beyond its limit.
  if (!tokens || tokens.some((token) => token.level >= parser.options.maxNesting - 1)) return [h("pre", { tabindex: 0 }, text)];
  return [...build(tokens, h("div")).childNodes];
}

/** Draws `text` in `node`. Blocks that are there already stay, with the reader's selection. */
export function showMarkdown(node, text) {
  const blocks = blocksOf(text);
  const shown = [...node.childNodes];
  const changed = shown.findIndex((each, at) => !each.isEqualNode(blocks[at] ?? null));
  const kept = changed < 0 ? shown.length : changed;
  shown.slice(kept).forEach((each) => each.remove());
  node.append(...blocks.slice(kept));
  return node;
}
