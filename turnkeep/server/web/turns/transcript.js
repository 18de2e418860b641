// A session's entries as a conversation, followed by the text that is still streaming.

import { h, put } from "../dom.js";
import { ago, count } from "../format.js";
import { stringify } from "../json.js";
import { turnHref } from "../links.js";
import { attachments } from "../session/files.js";
import { showMarkdown } from "../session/markdown.js";
import { builtin, unlessSecret } from "./flows.js";
import { region } from "./live.js";
import { titleOf } from "./pieces.js";

const FINISHES = { length: "cut off", refused: "refused", cancelled: "cancelled" };
const GIST_CHARS = 200;
const REDRAW_MS = 50;
const WITHHELD = Symbol("withheld");

/** Shows JSON text as is: parsing and printing it would round large numbers. */
const block = (label, text) => [h("h3", {}, label), h("pre", { tabindex: 0 }, text)];
const clipped = (entry) =>
  entry.clipped
    ? h("p", { class: "muted" }, "Shortened here. The session's export has all of it.")
    : null;

function callCard(tool, args, ofFlow) {
  const known = ofFlow ? builtin(tool, args) : null;
  const gistOf = (text) => ((ofFlow && builtin(tool, text)?.gist) || (text === "{}" ? "" : text)).slice(0, GIST_CHARS);
  const outcome = h("span", { class: "outcome" }, "no result yet");
  const gist = h("span", { class: "gist" }, gistOf(args));
  const title = h("b", {}, known?.does ?? tool);
  const summary = h("summary", {}, title, gist, outcome);
  const given = h("div", {}, args ? block("Arguments", args) : null);
  const node = h("details", { class: "call" }, summary, given);
  function showEdit({ by, args: edited }) {
    gist.textContent = gistOf(edited);
    outcome.before(h("span", { class: "edited" }, "edited"));
    const asked = args ? block("What was asked for, before the edit", args) : null;
    put(given, block(`Arguments, as edited${by ? ` by ${by}` : ""}`, edited), asked);
  }
  function settle(result) {
    if (result.edited) showEdit(result.edited);
    title.textContent = known?.did ?? tool;
    outcome.textContent = result.status;
    outcome.classList.add(`is-${result.status}`);
    const note = result.note ? block("Note", result.note) : [];
    node.append(...[...block("Result", unlessSecret(result.text)), ...note, clipped(result)].filter(Boolean));
    node.open ||= result.status !== "ok";
  }
  return { node, settle };
}

function compaction(entry) {
  const sizes = `${count(entry.tokens_before)} → ${count(entry.tokens_after)} tokens`;
  const title = `Compacted: ${sizes}${entry.degraded ? ", with no summary" : ""}`;
  return h(
    "details",
    { class: "compaction" },
    h("summary", {}, title),
    h("pre", { tabindex: 0 }, entry.text),
  );
}

const reply = (text) => showMarkdown(h("div", { class: "words markdown" }), text);

function words(entry) {
  if (entry.kind === "model") return reply(entry.text);
  if (entry.is_args && entry.text === "{}") return h("p", { class: "words muted" }, "Started with no arguments.");
  return h("p", { class: entry.is_args ? "words mono" : "words" }, entry.text);
}

function waitingCard(turn) {
  const state = turn.status === "queued" ? "waiting to start" : `${turn.status} before it started`;
  return h(
    "article",
    { class: "said by-user not-started" },
    h("header", {}, h("b", {}, turn.by || "User"), state, h("a", { href: turnHref(turn.id) }, "Open turn")),
    h("p", { class: "words" }, titleOf(turn)),
  );
}

function messageCard(entry, { linkTurns, session, previous }) {
  const user = entry.kind === "user";
  const who = user ? (entry.synthetic ? "turnkeep" : entry.by || "User") : entry.agent || "Model";
  const at = entry.ended_at ?? entry.started_at;
  const goesOn =
    !user && previous?.kind === "tool" && previous.agent === entry.agent && !entry.text;
  const byline = h(
    "header",
    {},
    h("b", {}, who),
    entry.is_flow ? h("span", {}, "flow") : null,
    at ? ago(at) : null,
    FINISHES[entry.finish]
      ? h("span", { class: "outcome is-error" }, FINISHES[entry.finish])
      : null,
    linkTurns && user && entry.turn ? h("a", { href: turnHref(entry.turn) }, "Open turn") : null,
  );
  return h(
    "article",
    { class: `said by-${entry.kind}` },
    goesOn ? null : byline,
    entry.text ? words(entry) : null,
    attachments(entry, session),
    clipped(entry),
  );
}

export class Transcript {
  #settled = h("div", { class: "settled" });
  #streaming = h("div", { class: "streaming" });
  #waiting = region((turns) => turns.map(waitingCard), h("div"));
  #entries = [];
  #unanswered = [];
  #drafts = new Map();
  #notes = new Map();
  #linkTurns;
  #session;
  node = h("div", { class: "transcript", tabindex: 0 }, this.#settled, this.#streaming, this.#waiting.node);

  constructor({ linkTurns = false, session } = {}) {
    this.#session = session;
    this.#linkTurns = linkTurns;
  }

  get entries() {
    return this.#entries;
  }

  /** Draws all again, since a page can end between a call and its result. */
  prepend(older) {
    const all = [...older, ...this.#entries];
    const below = this.node.scrollHeight - this.node.scrollTop;
    this.clear();
    all.forEach((entry) => this.#add(entry));
    this.node.scrollTop = this.node.scrollHeight - below;
  }

  /** Forgets the entries. What is streaming stays. */
  clear() {
    [this.#entries, this.#unanswered] = [[], []];
    this.#settled.replaceChildren();
  }

  /** Shows, at the end, the messages of turns that have not started, which no entry holds. */
  showWaiting(turns) {
    const unheld = turns.filter((turn) => !this.#entries.some((entry) => entry.turn === turn.id));
    this.#following(() => this.#waiting.show(unheld));
  }

  /** Takes a turn's event. A sub-agent's text belongs to its own transcript. */
  handleEvent({ type, data }) {
    this.#following(() => this.#updateNotes(type, data));
    if (data.subagent) return;
    const id = data.message_id;
    if (type === "text.delta") this.#extend(id, data);
    else if (type === "text.discarded") this.#drop(id);
    else if (type === "message" && this.#drafts.has(id)) {
      this.#drafts.get(id).done = true;
      if (this.#entries.some((entry) => entry.kind === "model" && entry.text === data.text))
        this.#drop(id);
    } else if (type === "turn.ended") this.#drafts.forEach((draft) => (draft.done = true));
  }

  /** Appends the fetched entries, and drops the streamed drafts that they replace. */
  async load(fetch) {
    const whole = [...this.#drafts].filter(([, draft]) => draft.done);
    const entries = await fetch();
    this.#following(() => {
      for (const [id, { text }] of this.#drafts) {
        const stored = (entry) => entry.kind === "model" && entry.text === text;
        if (entries.some(stored)) this.#drop(id);
      }
      whole.forEach(([id]) => this.#drop(id));
      entries.forEach((entry) => this.#add(entry));
    });
  }

  /** Each running call's latest progress, sub-agents' too, and why an answer was withheld. */
  #updateNotes(type, data) {
    const call = `${data.subagent} ${data.call}`;
    if (type === "tool.progress") {
      const said = typeof data.data === "string" ? data.data : stringify(data.data);
      this.#note(call, "progress", h("b", {}, data.tool), " ", said?.slice(0, GIST_CHARS));
    } else if (type === "tool.completed") this.#dropNote(call);
    else if (type === "answer.withheld")
      this.#note(WITHHELD, "withheld", `A guard withheld ${data.agent}'s answer. `, data.reason);
    else if (type === "turn.ended") this.#notes.forEach((_, key) => this.#dropNote(key));
  }

  #note(key, kind, ...content) {
    if (!this.#notes.has(key)) {
      this.#notes.set(key, h("p", { class: `live-note ${kind} muted`, role: "status" }));
      this.#streaming.append(this.#notes.get(key));
    }
    put(this.#notes.get(key), ...content);
  }

  #dropNote(key) {
    this.#notes.get(key)?.remove();
    this.#notes.delete(key);
  }

  #add(entry) {
    const previous = this.#entries.at(-1);
    this.#entries.push(entry);
    if (entry.kind === "compaction") this.#settled.append(compaction(entry));
    else if (entry.kind === "tool") {
      // Results are stored in the order of their calls.
      const card = this.#unanswered.shift() ?? callCard(entry.tool, "");
      if (!card.node.parentNode) this.#settled.append(card.node);
      card.settle(entry);
      card.node.after(attachments(entry, this.#session) ?? "");
    } else {
      this.#unanswered = entry.calls.map((call) => callCard(call.tool, call.args, entry.is_flow));
      const said = messageCard(entry, { linkTurns: this.#linkTurns, session: this.#session, previous });
      said.append(...this.#unanswered.map((card) => card.node));
      this.#settled.append(said);
    }
  }

  /** Markdown is parsed whole, so deltas that arrive together are drawn together. */
  #extend(id, { agent, text }) {
    let draft;
    this.#following(() => (draft = this.#draft(id, agent)));
    draft.text += text;
    draft.timer ??= setTimeout(() => {
      draft.timer = null;
      this.#following(() => showMarkdown(draft.body, draft.text));
    }, REDRAW_MS);
  }

  #draft(id, agent) {
    if (!this.#drafts.has(id)) {
      const body = reply("");
      const node = h(
        "article",
        { class: "said draft" },
        h("header", {}, h("b", {}, agent), "writing"),
        body,
      );
      this.#drafts.set(id, { node, body, text: "", done: false });
      this.#streaming.append(node);
    }
    return this.#drafts.get(id);
  }

  #drop(id) {
    this.#drafts.get(id)?.node.remove();
    this.#drafts.delete(id);
  }

  /** Applies `change` and scrolls to the end, unless the reader has scrolled up. */
  #following(change) {
    const { scrollHeight, scrollTop, clientHeight } = this.node;
    change();
    if (scrollHeight - scrollTop - clientHeight < 40) this.node.scrollTop = this.node.scrollHeight;
  }
}
