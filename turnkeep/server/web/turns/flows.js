// A flow's built-in calls, in plain words.

import { duration } from "../format.js";
import { parse } from "../json.js";

const RUN = "delegate_to_";
const BUILTINS = new Map([
  ["ask_user", ["asked", (args) => args.question]],
  ["sleep_for", ["slept", (args) => `for ${duration(args.seconds)}`, "sleeps"]],
  ["wait_for_event", ["waited for event", (args) => args.name, "waits for event"]],
]);
const HANDLE = /^tk-secret-[a-p]{24}$/;

/** What a flow did, or still does, by calling `tool`; null for one of the app's own tools. */
export function builtin(tool, args = "{}") {
  let given = {};
  try {
    given = parse(args);
  } catch {
    // Long arguments are clipped.
  }
  if (tool.startsWith(RUN)) {
    const agent = tool.slice(RUN.length);
    const gist = [given.thread && `on thread ${given.thread}`, given.task].filter(Boolean).join(": ");
    return { did: `ran agent ${agent}`, does: `runs agent ${agent}`, gist };
  }
  if (!BUILTINS.has(tool)) return null;
  const [did, gist, does = did] = BUILTINS.get(tool);
  return { did, does, gist: gist(given) ?? "" };
}

/** A secret answer is stored as a handle, which means nothing to a reader. */
export const unlessSecret = (text) => (HANDLE.test(text) ? "(secret)" : text);
