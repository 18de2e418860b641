// The audit record, the newest first: who decided what, and when.

import { address, get } from "../api.js";
import { badge, empty, h } from "../dom.js";
import { diff, readOnly } from "../inbox/editor.js";
import { KINDS, inline, plain, visible } from "../inbox/text.js";
import { stringify } from "../json.js";
import { askHref, sessionHref, turnHref } from "../links.js";
import { dayStart, field, filterForm } from "../reports/filters.js";
import { button } from "../turns/actions.js";
import { unlessSecret } from "../turns/flows.js";

const PAGE = 50;
const GIST_CHARS = 200;
const VERDICTS = {
  approve: ["decided", "Approved"], deny: ["denied", "Denied"], answer: ["decided", "Answered"], resume: ["breakpoint", "Continued"],
  edit: ["waiting", "Edited"], expired: ["cancelled", "Expired"], withdrawn: ["cancelled", "Withdrawn"],
  happened: ["waiting", "Said it happened"], did_not_happen: ["waiting", "Said it did not happen"], retry: ["waiting", "Ran it again"],
};
const DOORS = { http: "This page or the HTTP API", cli: "The terminal", client: "A Python program", signal: "A Temporal signal" };

const time = (iso) => h("time", { datetime: iso }, new Date(iso).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }));
const preview = (title, text) => text && h("section", {}, h("h3", {}, title), h("pre", {}, visible(text)));

function details(record, edited) {
  const facts = [
    ["Kind", KINDS[record.kind]],
    ["Asked", [time(record.opened_at), ` by ${record.agent}`, record.requested_by && [", for ", visible(record.requested_by)]]],
    ["Roles", record.roles.join(", ")],
    ["Through", DOORS[record.door] ?? record.door],
    ["Wrote", record.comment && visible(unlessSecret(record.comment))],
    ["Result given", record.result != null && visible(plain(record.result))],
    ["Also", record.remember && "Allowed the tool for the rest of the session"],
    ["Session", h("a", { href: sessionHref(record.session) }, visible(record.session))],
  ];
  return h("div", { class: "audit-details" },
    h("dl", { class: "pairs" }, facts.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])),
    preview("The preview that was shown", record.preview),
    edited && diff("Changed from what the agent asked for", record.asked_args, record.args),
    preview("The preview after this edit", record.edit_preview),
    Object.keys(record.args).length > 0 && h("section", {}, h("h3", {}, "Arguments"), readOnly(record.args)),
    h("p", {}, h("a", { href: askHref(record.ask) }, "The ask"), " · ", h("a", { href: turnHref(record.turn) }, "Its turn")));
}

function row(record) {
  const [tone, verdict] = VERDICTS[record.outcome ?? record.verdict] ?? ["queued", record.verdict];
  const edited = stringify(record.args) !== stringify(record.asked_args);
  const ontoggle = () => element.children.length === 1 && element.append(details(record, edited));
  const element = h("details", { ontoggle },
    h("summary", {},
      h("span", { class: "muted" }, time(record.at ?? record.opened_at)),
      h("b", {}, record.by ? visible(record.by) : "Nobody"),
      h("span", {},
        badge(tone, verdict), " ",
        edited && record.verdict !== "edit" && badge("waiting", "Edited"), " ",
        !record.closed_ask && record.verdict !== "edit" && badge("queued", "One vote")),
      h("span", { class: "gist" },
        record.kind !== "approval" && `${KINDS[record.kind]}: `, h("b", {}, record.tool), " ", visible(inline(record.args).slice(0, GIST_CHARS)))));
  return h("li", {}, element);
}

export default async function auditView(root, { query, signal }) {
  const { by, tool, session, from, to } = Object.fromEntries(query);
  const filters = { by, tool, session, since: dayStart(from, ""), until: dayStart(to, "", 1) };
  const input = (label, name, type = "text") => field(label, h("input", { type, name, value: query.get(name) ?? "" }));
  const download = (format, text) => h("a", { class: "btn", href: address("/audit", { ...filters, format }), download: true }, text);
  const list = h("ol", { class: "audit", "aria-label": "Decisions" });
  const card = h("div", { class: "card listing" }, list);
  const older = button("Show older", async () => (await load())?.querySelector("summary").focus());
  let after;

  /** Adds a page, and returns its first row. */
  async function load() {
    const found = await get("/audit", { ...filters, newest_first: true, limit: PAGE + 1, after });
    const rows = found.slice(0, PAGE).map(row);
    list.append(...rows);
    after = found[PAGE - 1]?.id;
    older.hidden = found.length <= PAGE;
    return rows[0];
  }

  const first = await load();
  if (signal.aborted) return;
  if (!first) {
    card.replaceChildren(Object.values(filters).some(Boolean)
      ? empty("No decision matches", "A person, a tool and a session must be given in full.")
      : empty("No decisions yet", "Each approval, denial, answer and expiry is recorded here."));
  }
  root.append(h("div", { class: "sheet" },
    h("div", { class: "filters" },
      h("h1", { class: "page-title" }, "Audit"),
      first && h("div", { class: "buttons" }, download("csv", "Download CSV"), download("jsonl", "Download JSON Lines"))),
    filterForm("audit", input("Decided by", "by"), input("Tool", "tool"), input("Session", "session"), input("First day", "from", "date"), input("Last day", "to", "date")),
    card,
    h("div", { class: "buttons" }, older)));
}
