// What a person has typed and not sent. It outlasts Back, a reload and a new sign-in, but not the tab.

import { parse, stringify } from "./json.js";

const PREFIX = "turnkeep-draft:";

/** `what` names the form, such as `["ask", id]`. Never save a secret in one. */
export function draft(me, what) {
  const key = PREFIX + stringify([me.app, me.name, what]);
  return {
    load: () => parse(sessionStorage.getItem(key) ?? "null"),
    save(value) {
      try {
        sessionStorage.setItem(key, stringify(value));
      } catch {
        // The storage is full. An older draft must not come back in this one's place.
        sessionStorage.removeItem(key);
      }
    },
    drop: () => sessionStorage.removeItem(key),
  };
}

export function dropDrafts() {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
}
