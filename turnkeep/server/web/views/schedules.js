// The schedules, and the dialogs that make, change and delete them.

import { get, post, remove } from "../api.js";
import { formDialog } from "../dialog.js";
import { badge, can, empty, h } from "../dom.js";
import { draft } from "../drafts.js";
import { ago } from "../format.js";
import { inline, visible } from "../inbox/text.js";
import { hrefOf, sessionHref } from "../links.js";
import { choice, field } from "../reports/filters.js";
import { recipientBox } from "../session/recipient.js";
import { keepFresh, region } from "../turns/live.js";

const LABEL = "schedule";
const USUAL = new Map([
  ["0 * * * *", "Every hour"],
  ["0 9 * * *", "Every day at 09:00"],
  ["0 9 * * MON-FRI", "Monday to Friday at 09:00"],
  ["0 9 * * MON", "Every Monday at 09:00"],
  ["0 9 1 * *", "The first of each month at 09:00"],
]);

function timing(schedule) {
  const zones = [...new Set(["UTC", ...Intl.supportedValuesOf("timeZone"), schedule.timezone])];
  const cron = h("input", { name: "cron", class: "mono", required: true, value: schedule.cron, oninput: () => (usual.value = USUAL.has(cron.value) ? cron.value : "") });
  const usual = choice({ value: USUAL.has(schedule.cron) ? schedule.cron : "", oninput: () => (cron.value = usual.value || cron.value) }, [...USUAL, ["", "Other times"]]);
  return [
    field("When", usual),
    field("Cron line", cron, "Minute, hour, day of the month, month, day of the week."),
    field("Time zone", choice({ name: "timezone", value: schedule.timezone }, zones.map((zone) => [zone, zone]))),
  ];
}

function edit(old, { me, all, catalog, reload }) {
  // A draft is of the schedule as it was, so it never hides a later change.
  const kept = draft(me, ["schedule", old && { ...old, next_at: null }]);
  const saved = kept.load();
  const fresh = { name: "", cron: "0 9 * * *", timezone: Intl.DateTimeFormat().resolvedOptions().timeZone, session: me.prefix ?? "" };
  const schedule = { ...(old ?? fresh), ...saved?.typed };
  const text = h("textarea", { name: "text", required: true, rows: 3, value: schedule.text ?? "" });
  const message = field("Message", text);
  // A flow can be sent text too, and a schedule that does so goes on doing so.
  const argsForm = () => (old?.text != null && recipient.agent() === old.agent ? null : recipient.form());
  function adjust() {
    message.hidden = text.disabled = Boolean(argsForm());
    recipient.fields.hidden = !message.hidden;
  }
  function save() {
    kept.save({ typed: { ...Object.fromEntries(new FormData(form)), text: text.value }, recipient: recipient.draft() });
    adjust();
  }
  const recipient = recipientBox(saved?.recipient ?? { agent: old?.agent }, save, old?.args);
  // Automatic is whichever agent the session has by then, so it names none. Only arguments need a flow's form.
  recipient.show(catalog, old?.args && !old.agent ? null : "");
  adjust();
  const fields = [
    !old && field("Name", h("input", { name: "name", required: true, value: schedule.name })),
    timing(schedule),
    field("Session", h("input", { name: "session", required: true, value: schedule.session })),
    recipient.node,
    recipient.fields,
    message,
  ];
  const hint = `Its messages are sent as ${me.name}.${old ? " Any context that a program gave it is dropped." : ""}`;
  const title = old ? `Change ${old.name}` : "New schedule";
  const form = formDialog({ title, hint, fields, verb: "Save", ondismiss: kept.drop }, async (typed) => {
    const name = old?.name ?? typed.name.trim();
    if (!old && all.some((each) => each.name === name)) throw new Error("A schedule has this name already. Choose another, or change that one.");
    const { cron, timezone, session, text } = typed;
    const sent = { agent: recipient.agent(), args: argsForm()?.read(), text, labels: old?.labels };
    await post("/schedules", { name, cron, timezone, session: session.trim(), ...sent });
    kept.drop();
    await reload();
  });
  form.addEventListener("input", save);
}

const drop = ({ name }, { reload }) =>
  formDialog({ title: `Delete ${name}?`, hint: "It starts no more turns. Those that it has started go on.", verb: "Delete", kind: "danger" },
    () => remove("/schedules", { name }).then(reload));

function row(schedule, page) {
  const { name, cron, timezone, session, next_at: next } = schedule;
  const action = (text, act) => h("button", { class: "btn", "aria-label": `${text} ${name}`, onclick: () => act(schedule, page) }, text);
  return h("li", {},
    h("div", {},
      h("b", {}, visible(name)),
      h("div", {}, USUAL.get(cron) ?? h("code", {}, cron), h("span", { class: "muted" }, ` (${timezone})`)),
      h("div", { class: "muted" }, next ? ["Next ", ago(next)] : [badge("failed", "Stopped"), " Temporal has lost it. Save it again."])),
    h("div", {},
      h("div", { class: "clamped" }, visible(schedule.text ?? inline(schedule.args))),
      h("div", { class: "muted" },
        "To ", schedule.agent && `${schedule.agent} in `, h("a", { href: sessionHref(session) }, visible(session)),
        schedule.by && [", as ", visible(schedule.by)], " · ",
        h("a", { href: hrefOf("turns", { label: `${LABEL}=${name}` }) }, "Its turns"))),
    can(page.me, "sender") && h("div", { class: "buttons" }, action("Change", edit), action("Delete", drop)));
}

export default async function schedulesView(root, { signal, me }) {
  async function reload() {
    [page.all, page.catalog] = await Promise.all([get("/schedules"), get("/agents")]);
    list.show(page.all);
  }
  const page = { me, reload };
  const list = region((all) => h("div", { class: "card" }, all.length
    ? h("ul", { class: "records" }, all.map((each) => row(each, page)))
    : empty("No schedules yet", "A schedule sends a message to a session at set times.")));
  const sheet = h("div", { class: "sheet" },
    h("div", { class: "filters" },
      h("h1", { class: "page-title" }, "Schedules"),
      can(me, "sender") && h("button", { class: "btn primary", onclick: () => edit(null, page) }, "New schedule")),
    list.node);
  root.append(sheet);
  await keepFresh(sheet, reload, signal, { seconds: 15 });
}
