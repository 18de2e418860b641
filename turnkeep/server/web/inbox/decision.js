// The controls that decide an ask. They are built once, so no live update disturbs typing.

import { isOutage, post } from "../api.js";
import { h, put, toast } from "../dom.js";
import { draft } from "../drafts.js";
import { FIELDS_ARE_WRONG } from "../form/form.js";
import { same } from "../form/values.js";
import { schemaView } from "../form/view.js";
import { exactly } from "../json.js";
import { askPath } from "../links.js";
import { answerForm, isYesOrNo } from "./answer.js";
import { Editor, diff } from "./editor.js";
import { visible, votersOf } from "./text.js";

const NO_REPLY = "No reply came, so your decision may not have arrived. If it did, it will show here. Sending it again is safe.";

export class DecisionForm {
  element = h("section", { class: "verbs" });
  editor = null;
  ondecided = () => {};
  #ask;
  #me;
  #draft;
  #kept;
  #whyNotAllowed = null;
  #busy = false;
  #answer = null;
  #blankAnswer;
  /** Whether a decision was accepted, and nothing was typed since. */
  #used = false;
  /** The decision that was sent and is not refused: how many came `before` it, its `args`, and its `id` once known. */
  #attempt;
  #noticeKey;
  #notice = h("div");
  #problem = h("p", { class: "problem", role: "alert" });
  /** Each button, with its verdict and a function that gives its label. */
  #buttons = [];
  /** The text boxes, by their names in the draft. */
  #boxes = new Map();

  constructor(ask, me) {
    this.#ask = ask;
    this.#me = me;
    this.#draft = draft(me, ["ask", ask.id]);
    this.#kept = exactly(this.#draft.load()) ?? {};
    this.#attempt = this.#kept.attempt;
    if (ask.tool && ["approval", "breakpoint"].includes(ask.kind)) this.editor = new Editor(ask, () => this.#changed(), this.#kept.editor);
    const build = { approval: this.#approval, question: this.#question, unknown_outcome: this.#outcome, breakpoint: this.#pause };
    put(this.element, this.#notice, build[ask.kind].call(this));
  }

  /** Whether what was typed has been sent. A decision whose reply was lost may have arrived, so it counts. */
  get sent() {
    return Boolean(this.#attempt) || this.#used;
  }

  get busy() {
    return this.#busy;
  }

  /** What this person typed and has not sent. */
  get unsent() {
    if (this.sent) return [];
    const answer = this.#answer?.draft().value;
    return [
      this.editor?.changes,
      !same(answer, this.#blankAnswer) && schemaView(this.#ask.answer_schema, answer),
      ...[...this.#boxes.values()].map((box) => box.value && h("p", {}, visible(box.value))),
    ].filter(Boolean);
  }

  /** Drops a secret that was typed. */
  forget() {
    this.#answer?.forget();
    this.editor?.forget();
  }

  update(ask, whyNotAllowed) {
    this.#ask = ask;
    this.#whyNotAllowed = whyNotAllowed;
    this.#settleAttempt();
    const voted = votersOf(ask).has(this.#me.name);
    const state = [whyNotAllowed, voted, this.#argumentsChanged && ask.digest].join();
    if (state !== this.#noticeKey) put(this.#notice,
      whyNotAllowed && h("p", { class: "notice" }, this.#withoutId(whyNotAllowed)),
      !whyNotAllowed && voted && h("p", { class: "notice" }, "Your vote is counted. This now waits for someone else."),
      this.#argumentsChanged && this.#newArguments(),
    );
    this.#noticeKey = state;
    this.#sync();
  }

  get #argumentsChanged() {
    return this.editor !== null && this.editor.seen.digest !== this.#ask.digest;
  }

  #withoutId(text) {
    return text.replaceAll(`Ask ${this.#ask.id}`, "This").replaceAll(`ask ${this.#ask.id}`, "it");
  }

  /** Learns from the ask what became of the decision that was sent. */
  #settleAttempt() {
    const [ask, attempt] = [this.#ask, this.#attempt];
    if (!attempt) return;
    const since = ask.decisions.slice(attempt.before);
    const arrived = since.some((each) => each.by === this.#me.name);
    if (!arrived && !ask.judged[attempt.id] && ask.status === "open") return;
    this.#attempt = undefined;
    if (arrived || this.#problem.textContent === NO_REPLY) put(this.#problem);
    // The tool may spell a value in its own way, so who made the edit says more than comparing it.
    if (arrived && attempt.args && since.findLast((each) => each.args)?.by === this.#me.name) this.editor.rebase(ask, attempt.args);
    else if (arrived && attempt.args) this.editor.seen = { args: attempt.args, digest: null };
    if (arrived) this.#used = !this.editor?.edited;
    this.#keep();
  }

  #newArguments() {
    const { editor } = this;
    const by = this.#ask.decisions.findLast((each) => each.args)?.by;
    const title = by === this.#me.name ? "You changed the arguments somewhere else" : "Someone changed the arguments while you were looking";
    const review = () => {
      editor.rebase(this.#ask);
      this.update(this.#ask, this.#whyNotAllowed);
      editor.element.querySelector("input, textarea, select, button")?.focus();
    };
    return h("div", { class: "notice urgent", role: "alert" },
      diff(title, editor.seen.args, this.#ask.args) ?? [h("h3", {}, title), h("p", {}, "The change does not show here. It may be to a secret.")],
      editor.edited && h("p", { class: "muted" }, "These replace what you typed in the same fields. Your other changes are kept",
        editor.hasNewSecret ? ", but type your secret again." : "."),
      h("button", { class: "btn", onclick: review }, "Use the new arguments"));
  }

  #changed() {
    this.#used = false;
    if (this.#problem.textContent !== NO_REPLY) put(this.#problem);
    this.#keep();
    this.#sync();
  }

  #keep() {
    if (this.#used) return this.#draft.drop();
    const boxes = Object.fromEntries([...this.#boxes].map(([name, box]) => [name, box.value]));
    this.#draft.save({ boxes, editor: this.editor?.draft(), answer: this.#answer?.draft(), attempt: this.#attempt });
  }

  #sync() {
    const { policy, requested_by: sender, requesters, escalated } = this.#ask;
    const { name, roles } = this.#me;
    const holds = (wanted) => ["admin", ...wanted].some((role) => roles.includes(role));
    // Someone who may not approve a call that they asked for may still deny it.
    const mayDeny = [sender, ...requesters].includes(name) && holds(["approver"])
      && (!policy.roles.length || holds([...policy.roles, ...(escalated ? policy.escalate_to : [])]));
    for (const { button, verdict, label } of this.#buttons) {
      button.firstChild.textContent = label();
      button.disabled = verdict === "deny" ? Boolean(this.#whyNotAllowed) && !mayDeny : Boolean(this.#whyNotAllowed) || this.#argumentsChanged;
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

  /** `fields()` gives the request's body, and may throw after marking a field. */
  async #send(verdict, fields) {
    if (this.#busy) return;
    let body;
    try {
      body = fields();
    } catch (error) {
      if (error.message !== FIELDS_ARE_WRONG) throw error;
      return put(this.#problem, FIELDS_ARE_WRONG);
    }
    const attempt = { before: this.#ask.decisions.length, args: body.args && this.editor.args };
    this.#attempt = attempt;
    this.#used = false;
    this.#busy = true;
    put(this.#problem);
    this.#keep();
    this.#sync();
    try {
      const receipt = await post(askPath(this.#ask.id, `/${verdict}`), body);
      attempt.id = receipt.decision;
      this.#answer?.forget();
      if (receipt.status === "applied" && !this.editor?.edited) this.#used = true;
      if (receipt.status === "pending") toast("Your decision is saved. It takes effect when a worker is back.");
      if (receipt.note) this.#lookAgain();
    } catch (error) {
      if (this.#attempt === attempt) this.#failed(error, body);
    }
    this.#busy = false;
    this.#keep();
    this.#sync();
    this.ondecided();
  }

  /** Leaves the button, so that a second press does not confirm what is out of sight. */
  #lookAgain() {
    toast("Your edit is saved, but not approved yet. Check what will run, and decide again.", "bad");
    if (!this.element.isConnected) return;
    this.element.closest("article").focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  #failed(error, body) {
    if (isOutage(error)) return put(this.#problem, NO_REPLY);
    this.#attempt = undefined;
    const form = error.code === "invalid_decision" && error.fields?.length > 0 && (body.args ? this.editor : this.#answer);
    if (form) form.showErrors(error.fields);
    put(this.#problem, form ? FIELDS_ARE_WRONG : visible(this.#withoutId(error.message)));
    if (error.status === 409) toast(this.#withoutId(error.message), "bad");
  }

  #row(...buttons) {
    return [this.#problem, h("div", { class: "buttons" }, buttons)];
  }

  /** A labelled box, and a function that gives its text. With `needed`, that function refuses an empty box. */
  #textBox(name, label, placeholder, hint) {
    const problem = h("p", { class: "problem", id: `${name}-problem` });
    const mark = (message) => {
      put(problem, message);
      box.setAttribute("aria-invalid", Boolean(message));
    };
    const oninput = () => {
      mark();
      this.#changed();
    };
    const box = h("textarea", {
      id: `${name}-box`, rows: 1, placeholder, oninput, value: this.#kept.boxes?.[name], "aria-describedby": `${problem.id} ${name}-hint`,
    });
    this.#boxes.set(name, box);
    const text = ({ needed } = {}) => {
      if (box.value.trim()) return box.value;
      if (!needed) return undefined;
      mark("Fill this in.");
      box.focus();
      throw new Error(FIELDS_ARE_WRONG);
    };
    return [h("div", { class: "field" }, h("label", { for: box.id }, label),
      h("div", {}, box, problem, h("p", { class: "muted", id: `${name}-hint` }, hint))), text];
  }

  /** Starts open if its box has a draft, so that no text is out of sight. */
  #folded(summary, name, field, button) {
    return h("details", { open: Boolean(this.#boxes.get(name).value) }, h("summary", { class: "muted" }, summary),
      h("div", { class: "verbs" }, field, h("div", { class: "buttons" }, button)));
  }

  #edit() {
    return this.editor && { args: this.editor.read(), digest: this.editor.seen.digest };
  }

  #approval() {
    const [noteField, note] = this.#textBox("note", "Note or reason", "Optional",
      "If you deny, the agent reads this as the reason. If you approve, it is only kept on record: the agent does not read it.");
    const [replyField, reply] = this.#textBox("reply", "Your reply", null, "The agent reads this in place of the tool's result.");
    const remember = h("input", { type: "checkbox" });
    const approval = () => ({ ...this.#edit(), note: note(), remember: remember.checked });
    return [
      noteField,
      this.#ask.policy.allow_remember && h("label", { class: "check" }, remember,
        h("span", {}, "Allow ", h("code", {}, this.#ask.tool), " for the rest of the session, with any arguments")),
      this.#row(
        this.#button(() => (this.editor.edited ? "Approve with changes" : "Approve"), "approve", approval, { kind: "primary", key: "a" }),
        this.#button("Deny", "deny", () => ({ reason: note() }), { kind: "danger", key: "d" }),
      ),
      this.#folded("Reply instead of running it", "reply", replyField, this.#button("Send reply", "answer", () => ({ text: reply({ needed: true }) }))),
    ];
  }

  #question() {
    if (this.#ask.answer_schema || this.#ask.secret) return this.#typedQuestion();
    const [field, text] = this.#textBox("answer", "Your answer", "Or why you decline", "The agent reads this.");
    return [field, this.#row(
      this.#button("Send answer", "answer", () => ({ text: text({ needed: true }) }), { kind: "primary", key: "a" }),
      this.#button("Decline", "deny", () => ({ reason: text() }), { kind: "danger", key: "d" }),
    )];
  }

  /** The reason has a box of its own, so that a secret is never sent as one. */
  #typedQuestion() {
    const [reasonField, reason] = this.#textBox("reason", "Why you decline", "Optional", "The agent reads this.");
    const send = (label, text, options) => this.#button(label, "answer", () => ({ text: text() }), options);
    if (!isYesOrNo(this.#ask)) {
      this.#answer = answerForm(this.#ask, { onchange: () => this.#changed(), draft: this.#kept.answer });
      this.#blankAnswer = answerForm(this.#ask).draft().value;
    }
    const buttons = this.#answer
      ? [send("Send answer", this.#answer.text, { kind: "primary", key: "a" })]
      : [send("Yes", () => "true", { kind: "primary", key: "a" }), send("No", () => "false", { key: "d" })];
    // In a longer form, Enter is pressed to leave a field, and must not send half an answer.
    const onkeydown = ({ key, target, currentTarget }) => {
      if (key === "Enter" && target.matches("input") && currentTarget.querySelectorAll(".entry").length === 1) buttons[0].click();
    };
    return [
      h("div", { class: "verbs", onkeydown }, this.#answer?.element),
      this.#row(buttons),
      this.#folded("Decline to answer", "reason", reasonField, this.#button("Decline", "deny", () => ({ reason: reason() }), { kind: "danger" })),
    ];
  }

  #outcome() {
    const [field, result] = this.#textBox("found", "What you found", "Optional, such as a receipt number",
      "The agent reads this, unless you run it again.");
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
      this.#button("Continue", "resume", () => ({ ...this.#edit(), step: false }), { kind: "primary", key: "a" }),
      this.#button("Step", "resume", () => ({ ...this.#edit(), step: true }), { key: "s" }),
    ), h("p", { class: "muted" }, "Step does this one thing, then pauses again.")];
  }
}
