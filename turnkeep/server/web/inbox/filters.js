// The inbox's search box and filters. Their values live in the address.

import { h, put } from "../dom.js";
import { queryOf } from "../links.js";
import { KINDS, escaped } from "./text.js";

const TYPING_MS = 150;
const SEARCH_CHARS = 500;

/** The filters in an address. A value that no ask could have is left out. */
function read(query) {
  const given = (name) => query.get(name) ?? "";
  return {
    q: given("q").slice(0, SEARCH_CHARS),
    kind: Object.hasOwn(KINDS, given("kind")) ? given("kind") : "",
    tool: given("tool"),
    agent: given("agent"),
    label: given("label").includes("=") ? given("label") : "",
    mine: ["1", "true"].includes(given("mine")) ? "1" : "",
  };
}

export class Filters {
  #selects = {};
  #mine = h("input", { type: "checkbox" });
  searchBox = h("input", { type: "search", "aria-label": "Search asks", placeholder: "Search by any word or number", maxlength: SEARCH_CHARS });

  constructor(query, onchange) {
    this.values = read(query);
    let typing;
    this.change = (changes) => {
      clearTimeout(typing);
      this.values = { ...this.values, q: this.searchBox.value, ...changes };
      this.#show();
      onchange();
    };
    const select = (name, label) =>
      (this.#selects[name] = h("select", { "aria-label": label, onchange: ({ target }) => this.change({ [name]: target.value }) }));
    this.searchBox.oninput = () => {
      clearTimeout(typing);
      typing = setTimeout(this.change, TYPING_MS);
    };
    this.#mine.onchange = () => this.change({ mine: this.#mine.checked ? "1" : "" });
    this.element = h("search", { class: "ask-filters" },
      this.searchBox, select("kind", "Kind"), select("tool", "Tool"), select("agent", "Agent"), select("label", "Label"),
      h("label", {}, this.#mine, "Mine to decide"));
    this.#offer("kind", "Any kind", Object.keys(KINDS), (kind) => KINDS[kind]);
    this.offer({ tools: [], agents: [], labels: [] });
    this.#show();
  }

  /** "?…", or nothing while no filter is set. */
  get address() {
    return queryOf(this.values);
  }

  clear() {
    this.change(read(new URLSearchParams()));
    this.searchBox.focus();
  }

  offer({ tools, agents, labels }) {
    this.#offer("tool", "Any tool", tools);
    this.#offer("agent", "Any agent", agents);
    this.#offer("label", "Any label", labels, (label) => escaped(label.replace("=", ": ")).slice(1, -1));
  }

  #offer(name, any, values, words = (value) => value) {
    const select = this.#selects[name];
    const all = [...new Set(["", ...values, this.values[name]])];
    // New options would close a menu that is open.
    if (select.options.length === all.length && all.every((value, at) => select.options[at].value === value)) return;
    put(select, all.map((value) => h("option", { value }, value ? words(value) : any)));
    select.value = this.values[name];
  }

  #show() {
    if (this.searchBox.value !== this.values.q) this.searchBox.value = this.values.q;
    this.#mine.checked = Boolean(this.values.mine);
    for (const [name, select] of Object.entries(this.#selects)) {
      select.value = this.values[name];
      select.classList.toggle("set", Boolean(select.value));
    }
  }
}
