// The box that sends a session its next message.

import { post } from "../api.js";
import { h, put } from "../dom.js";
import { draft } from "../drafts.js";
import { stringify } from "../json.js";
import { attachBox, takeFiles } from "../session/attach.js";
import { breakpointBox } from "../session/breakpoints.js";
import { recipientBox } from "../session/recipient.js";
import { button } from "./actions.js";
import { isEnded } from "./pieces.js";

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function composer(session, { me, signal, onSent }) {
  const kept = draft(me, ["session", session]);
  const saved = kept.load() ?? {};
  // The idempotency key. It stays, in the draft too, until the server is known to have the message.
  let key = saved.key ?? newKey();
  let goOnKey = newKey();
  let sending = false;
  // The turn of a flow whose form has not changed since. An emptied box does this job for a message.
  let running = null;

  const box = h("textarea", {
    rows: 3,
    value: saved.text ?? "",
    "aria-label": "Message",
    placeholder: "Write a message. Ctrl+Enter sends it.",
    oninput: changed,
  });
  const recipient = recipientBox(saved, changed);
  const files = attachBox(stringify([me.app, me.name, session]), saved.files ?? [], save);
  const breakpoints = breakpointBox(saved.breakOn ?? [], save);
  const problem = h("p", { class: "problem", role: "alert" });
  const submit = h("button", { type: "button", class: "btn primary", onclick: (event) => event.detail > 1 || send() });
  const goOn = button("Continue from here", async () => {
    await post("/turns", { session, key: goOnKey, agent: recipient.agent(), break_on: breakpoints.read() });
    goOn.hidden = true;
    goOnKey = newKey();
    onSent();
  });
  goOn.hidden = true;

  function save() {
    // Once the page is left, the draft may be another visit's.
    if (signal.aborted) return;
    kept.save({ key, text: box.value, files: files.names(), breakOn: breakpoints.read(), ...recipient.draft() });
  }
  function changed() {
    running = null;
    put(problem);
    save();
    draw();
  }
  function draw() {
    const isFlow = Boolean(recipient.form());
    box.hidden = files.node.hidden = files.pick.hidden = isFlow;
    submit.textContent = sending ? "Sending…" : running ? "Started" : isFlow ? "Run" : "Send";
    submit.ariaDisabled = String(sending || Boolean(running));
  }

  async function sendMessage(fields) {
    const [text, attached] = [box.value, await files.read()];
    if (!text.trim()) {
      if (attached.length) put(problem, "Write a message to go with the files.");
      return box.focus();
    }
    const attachments = attached.map(({ size, ...file }) => file);
    await post("/turns", { ...fields, text, attachments });
    key = newKey();
    // Whatever was typed meanwhile stays.
    if (box.value.startsWith(text)) box.value = box.value.slice(text.length).trimStart();
    const left = signal.aborted && kept.load();
    if (left?.text === text) kept.save({ ...left, key, text: "", files: [] });
    files.drop(attached);
  }
  async function runFlow(fields, form) {
    running = (await post("/turns", { ...fields, args: form.read() ?? {} })).id;
    key = newKey();
    recipient.sent(fields.agent);
    form.forget();
  }
  function explain(error) {
    if (error.code === "key_conflict") {
      key = newKey();
      return "What you sent before this change did arrive. To send this as well, press again.";
    }
    if (error.message.endsWith("This key is spent.")) key = newKey();
    if (error.uncertain) return "The server did not answer, so this may or may not have arrived. Press again: it never counts twice.";
    return error.message;
  }
  async function send() {
    if (sending || running) return;
    const form = recipient.form();
    const fields = { session, key, agent: recipient.agent(), break_on: breakpoints.read() };
    sending = true;
    put(problem);
    save();
    draw();
    try {
      await (form ? runFlow(fields, form) : sendMessage(fields));
    } catch (error) {
      put(problem, explain(error));
    }
    sending = false;
    save();
    draw();
    onSent();
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat) send();
  }
  const node = h("div", { class: "composer", onkeydown },
    recipient.node,
    recipient.fields,
    box,
    files.node,
    breakpoints.node,
    problem,
    h("div", { class: "buttons" }, files.pick, goOn, submit));
  draw();
  return {
    node,
    focus: () => box.focus(),
    takeFilesFrom: (area) => takeFiles(area, files.add, () => !recipient.form()),
    /** `canGoOn` offers to continue a session that ends without an answer, as a fork can. */
    show({ catalog, agent, turns, canGoOn }) {
      recipient.show(catalog, agent);
      breakpoints.show(catalog);
      if (turns.some((turn) => turn.id === running && isEnded(turn))) running = null;
      goOn.hidden = !canGoOn;
      draw();
    },
  };
}
