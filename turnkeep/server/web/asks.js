// The open asks, kept live by one stream for the whole page.

import { get, isOutage, listen, sleep } from "./api.js";

const HIDDEN_POLL_SECONDS = 30;
// A longer timer would overflow, and fire at once.
const LONGEST_TIMER_SECONDS = 86_400;
const TOTAL_ONLY = { limit: 0 };

class OpenAsks extends EventTarget {
  /** How many wait for a decision; null until they are read. */
  total = null;
  /** The server's latest answer, with the `query` that it answers. */
  found = null;
  #query = TOTAL_ONLY;
  #signal;
  #timer;
  #reading = false;
  #stale = false;

  follow(signal) {
    this.total = this.found = null;
    this.#signal = signal;
    // A browser allows six connections to a server, so a hidden tab closes its stream and polls.
    let stream;
    const adjust = () => {
      stream?.abort();
      stream = new AbortController();
      if (document.hidden) return this.refresh();
      listen("/asks/events", () => this.refresh(), AbortSignal.any([signal, stream.signal]));
    };
    document.addEventListener("visibilitychange", adjust, { signal });
    const poll = setInterval(() => document.hidden && this.refresh(), HIDDEN_POLL_SECONDS * 1000);
    signal.addEventListener("abort", () => clearInterval(poll));
    adjust();
  }

  /** Keeps `found` to the rows that match `query`, until `signal` aborts. */
  search(query, signal) {
    this.#query = query;
    signal.addEventListener("abort", () => this.#query === query && (this.#query = TOTAL_ONLY));
    this.refresh();
  }

  async refresh() {
    this.#stale = true;
    if (this.#reading) return;
    this.#reading = true;
    while (this.#stale && !this.#signal.aborted) {
      this.#stale = false;
      const [signal, query] = [this.#signal, this.#query];
      try {
        const found = await get("/asks/search", query);
        if (!signal.aborted) this.#take({ ...found, query });
      } catch (error) {
        this.#stale ||= isOutage(error);
        if (isOutage(error)) await sleep(2);
        else this.dispatchEvent(new CustomEvent("refused", { detail: error }));
      }
    }
    this.#reading = false;
  }

  #take(found) {
    this.found = found;
    this.total = found.total;
    clearTimeout(this.#timer);
    // With no worker up, nothing announces that a deadline has passed.
    if (found.changes_in != null) {
      this.#timer = setTimeout(() => this.refresh(), Math.min(found.changes_in + 0.05, LONGEST_TIMER_SECONDS) * 1000);
    }
    this.dispatchEvent(new Event("change"));
  }
}

export const openAsks = new OpenAsks();
