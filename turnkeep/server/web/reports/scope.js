// Says whose figures a page shows, so that one tenant's are not taken for everyone's.

import { h } from "../dom.js";

export const scope = (me) =>
  me.prefix ? h("p", { class: "muted scope" }, "Only sessions that start with ", h("code", {}, me.prefix)) : null;
