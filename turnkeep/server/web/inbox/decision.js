// The controls that decide an ask. They are built once, so no live update disturbs typing.

import { post } from "../api.js";
import { h, put, toast } from "../dom.js";
import { askPath } from "../links.js";
import { answerControl, isYesOrNo } from "./answer.js";
import { Editor, diff } from "./editor.js";
import { visible, votersOf } from "./text.js";

export class DecisionForm {
  element = h("section", { class: "verbs" });
  editor = null;
  sent = false;
  ondecided = () => {};
  #ask;
  #me;
  #whyNotAllowed = null;
  #busy = false;
  #answer = null;
  #noticeKey;
  #notice = h("div");
  #problem = h("p", { class: "problem", role: "alert" });
  /** Each button, with its verdict and a function that gives its label. */
  #buttons = [];

  constructor(ask, me) {
    this.#ask = ask;
    this.#me = me;
    if (ask.tool && ["approval", "breakpoint"].includes(ask.kind)) this.editor = new Editor(ask, () => this.#sync());
    const build = { approval: this.#approval, question: this.#question, unknown_outcome: this.#outcome, breakpoint: this.#pause };
    put(this.element, this.#notice, build[ask.kind].call(this));
  }

  /** What this person typed and has not sent. */
  get unsent() {
    if (this.sent) return [];
    const notes = [...this.element.querySelectorAll("textarea")].filter((box) => box.value);
    return [
      this.editor && diff("Your changes", this.editor.seen.args, this.editor.args),
      ...notes.map((box) => h("p", {}, visible(box.value))),
    ].filter(Boolean);
  }

  /** Drops a secret that was typed. */
  forget() {
    this.#answer?.forget?.();
  }

  update(ask, whyNotAllowed) {
    this.#ask = ask;
    this.#whyNotAllowed = whyNotAllowed;
    // If the new arguments are this user's own edit, adopt them with no warning.
    if (this.#editedByOthers && this.editor.shows(ask.args)) this.editor.rebase(ask);
    const voted = votersOf(ask).has(this.#me.name);
    const review = () => {
      if (!this.editor.check()) return;
      this.editor.rebase(ask);
      this.update(ask, whyNotAllowed);
    };
    const state = [whyNotAllowed, voted, this.#editedByOthers && ask.digest].join();
    if (state !== this.#noticeKey) put(this.#notice,
      whyNotAllowed && h("p", { class: "notice" }, whyNotAllowed.replace(`Ask ${ask.id}`, "This").replace(`ask ${ask.id}`, "it")),
      !whyNotAllowed && voted && h("p", { class: "notice" }, "Your vote is counted. This now waits for someone else."),
      this.#editedByOthers && h("div", { class: "notice urgent", role: "alert" },
        diff("Someone changed the arguments while you were looking", this.editor.seen.args, ask.args),
        h("button", { class: "btn", onclick: review }, "Use the new arguments")),
    );
    this.#noticeKey = state;
    this.#sync();
  }

  get #editedByOthers() {
    return this.editor !== null && this.editor.seen.digest !== this.#ask.digest;
  }

  #sync() {
    const { policy, requested_by: sender, escalated } = this.#ask;
    const { name, roles } = this.#me;
    const holds = (wanted) => ["admin", ...wanted].some((role) => roles.includes(role));
    // A sender who may not approve their own turn may still deny it.
    const mayDeny = sender === name && holds(["approver"])
      && (!policy.roles.length || holds([...policy.roles, ...(escalated ? policy.escalate_to : [])]));
    for (const { button, verdict, label } of this.#buttons) {
      button.firstChild.textContent = label();
      button.disabled = verdict === "deny" ? Boolean(this.#whyNotAllowed) && !mayDeny : Boolean(this.#whyNotAllowed) || this.#editedByOthers;
      button.setAttribute("aria-busy", this.#busy);
    }
  }

  #button(label, verdict, fields, { kind = "", key } = {}) {
    const onclick = () => this.#send(verdict, fields);
    const button = h("button", { class: `btn ${kind}`, "data-key": key, onclick },
      h("span"), key && h("kbd", { "aria-hidden": true }, key));
    this.#buttons.push({ button, verdict, label: typeof label === "string" ? () => label : label });
    return button;
  }

  async #send(verdict, fields) {
    const runs = this.editor && ["approve", "resume"].includes(verdict);
    if (this.#busy || (runs && !this.editor.check())) return;
    const path = askPath(this.#ask.id, `/${verdict}`);
    const args = runs && this.editor.edited ? this.editor.args : undefined;
    put(this.#problem);
    this.#busy = true;
    this.#sync();
    try {
      const receipt = await post(path, { ...fields(), args });
      this.sent = true;
      this.forget();
      if (receipt.status === "pending") toast("Your decision is saved. It takes effect when a worker is back.");
      if (receipt.note) toast(receipt.note, "bad");
    } catch (error) {
      put(this.#problem, error.message);
      if (error.status === 409) toast(error.message, "bad");
    }
    this.#busy = false;
    this.#sync();
    this.ondecided();
  }

  #row(...buttons) {
    return [this.#problem, h("div", { class: "buttons" }, buttons)];
  }

  #approval() {
    const [noteField, note] = textBox("Note or reason", "Optional");
    const [replyField, reply] = textBox("Your reply", "The agent reads this in place of the tool's result");
    const remember = h("input", { type: "checkbox" });
    const approval = () => ({ note: note(), remember: remember.checked, digest: this.editor.seen.digest });
    return [
      noteField,
      this.#ask.policy.allow_remember && h("label", { class: "check" }, remember,
        h("span", {}, "Allow ", h("code", {}, this.#ask.tool), " for the rest of the session, with any arguments")),
      this.#row(
        this.#button(() => (this.editor.edited ? "Approve with changes" : "Approve"), "approve", approval, { kind: "primary", key: "a" }),
        this.#button("Deny", "deny", () => ({ reason: note() }), { kind: "danger", key: "d" }),
      ),
      h("details", {}, h("summary", { class: "muted" }, "Reply instead of running it"),
        h("div", { class: "verbs" }, replyField,
          h("div", { class: "buttons" }, this.#button("Send reply", "answer", () => ({ text: reply() ?? "" }))))),
    ];
  }

  #question() {
    if (this.#ask.answer_schema || this.#ask.secret) return this.#typedQuestion();
    const [field, text] = textBox("Your answer", "Or why you decline");
    return [field, this.#row(
      this.#button("Send answer", "answer", () => ({ text: text() ?? "" }), { kind: "primary", key: "a" }),
      this.#button("Decline", "deny", () => ({ reason: text() }), { kind: "danger", key: "d" }),
    )];
  }

  /** The reason has a box of its own, so that a secret is never sent as one. */
  #typedQuestion() {
    const [reasonField, reason] = textBox("Why you decline", "Optional");
    const send = (label, text, options) => this.#button(label, "answer", () => ({ text: text() }), options);
    this.#answer = isYesOrNo(this.#ask) ? null : answerControl(this.#ask);
    const buttons = this.#answer
      ? [send("Send answer", this.#answer.text, { kind: "primary", key: "a" })]
      : [send("Yes", () => "true", { kind: "primary", key: "a" }), send("No", () => "false", { key: "d" })];
    const onkeydown = (event) => event.key === "Enter" && event.target.matches("input") && buttons[0].click();
    return [
      h("div", { class: "verbs", onkeydown }, this.#answer?.element),
      this.#row(buttons),
      h("details", {}, h("summary", { class: "muted" }, "Decline to answer"),
        h("div", { class: "verbs" }, reasonField,
          h("div", { class: "buttons" }, this.#button("Decline", "deny", () => ({ reason: reason() }), { kind: "danger" })))),
    ];
  }

  #outcome() {
    const [field, result] = textBox("What you found", "Optional, such as a receipt number");
    const resolve = (label, outcome, options) =>
      this.#button(label, "resolve", () => ({ outcome, result: outcome === "retry" ? undefined : result() }), options);
    return [field, this.#row(
      resolve("It happened", "happened", { key: "a" }),
      resolve("It did not happen", "did_not_happen", { key: "d" }),
      resolve("Run it again", "retry", { kind: "danger" }),
    ), h("p", { class: "muted" }, "If it did happen, running it again may do it twice.")];
  }

  #pause() {
    return [this.#row(
      this.#button("Continue", "resume", () => ({ step: false }), { kind: "primary", key: "a" }),
      this.#button("Step", "resume", () => ({ step: true }), { key: "s" }),
    ), h("p", { class: "muted" }, "Step does this one thing, then pauses again.")];
  }
}

function textBox(label, placeholder) {
  const box = h("textarea", { rows: 1, placeholder });
  const field = h("label", { class: "field" }, h("span", {}, label), box);
  return [field, () => (box.value.trim() ? box.value : undefined)];
}
