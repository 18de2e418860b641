// The open asks, kept live by one stream for the whole page.

import { get, isOutage, listen, sleep } from "./api.js";

const PAGE = 100;
const HIDDEN_POLL_SECONDS = 30;

class OpenAsks extends EventTarget {
  /** Oldest first; null until they are read. */
  list = null;
  more = false;
  /** How many wait for a decision; null until they are read. */
  total = null;
  #limit = PAGE;
  #signal;
  #reading = false;
  #stale = false;

  follow(signal) {
    this.list = null;
    this.#limit = PAGE;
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

  showMore() {
    this.#limit += PAGE;
    this.refresh();
  }

  async refresh() {
    this.#stale = true;
    if (this.#reading) return;
    this.#reading = true;
    while (this.#stale && !this.#signal.aborted) {
      this.#stale = false;
      const [signal, limit] = [this.#signal, this.#limit];
      try {
        const asks = await get("/asks", { limit: limit + 1 });
        if (signal.aborted) continue;
        this.list = asks.slice(0, limit);
        this.total = asks.length;
        this.more = asks.length > limit;
        this.dispatchEvent(new Event("change"));
      } catch (error) {
        this.#stale ||= isOutage(error);
        await sleep(2);
      }
    }
    this.#reading = false;
  }
}

export const openAsks = new OpenAsks();
