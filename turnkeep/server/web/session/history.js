// Keeps a transcript in step with its session: new entries, older ones, and a session started again.

import { get } from "../api.js";
import { h } from "../dom.js";
import { button } from "../turns/actions.js";

const PAGE = 100;
const LARGEST_PAGE = 1000;

async function entriesBetween(session, after, last = Infinity) {
  const found = [];
  for (;;) {
    const limit = Math.min(LARGEST_PAGE, last - after - found.length);
    const page = limit ? await get("/entries", { session, after: after + found.length, limit }) : [];
    found.push(...page);
    if (page.length < LARGEST_PAGE) return found;
  }
}

export function sessionHistory(session, transcript) {
  const hidden = () => (transcript.entries[0]?.rev ?? 1) - 1;

  async function fetchNew() {
    const last = transcript.entries.at(-1);
    if (last) {
      // A checkpoint is a hash of all that came before, so this one entry vouches for those shown.
      const [same, ...added] = await entriesBetween(session, last.rev - 1);
      if (same?.checkpoint === last.checkpoint) return added;
      transcript.clear();
    }
    return get("/entries", { session, limit: PAGE });
  }
  async function showOlder(most) {
    const [first] = transcript.entries;
    const older = await entriesBetween(session, Math.max(0, hidden() - most), hidden());
    if (transcript.entries[0] === first) transcript.prepend(older);
    // Its button is about to go, and would take the focus with it.
    if (!hidden()) transcript.node.focus({ preventScroll: true });
    node.hidden = !hidden();
  }
  async function showStart() {
    await showOlder(Infinity);
    transcript.node.scrollTop = 0;
  }

  const node = h("div", { class: "earlier", hidden: true },
    button("Show older messages", () => showOlder(PAGE)),
    button("Go to the start", showStart));
  return {
    node,
    async load() {
      await transcript.load(fetchNew);
      node.hidden = !hidden();
    },
  };
}
