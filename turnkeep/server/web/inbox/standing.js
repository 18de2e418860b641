// What became of an ask's decisions, and what its call waits for now. The server says which.

import { h } from "../dom.js";
import { ago } from "../format.js";
import { askHref, turnHref } from "../links.js";
import { diff } from "./editor.js";
import { visible } from "./text.js";

export const DECIDED = { approve: "Approved", deny: "Denied", answer: "Answered", resolve: "Resolved", resume: "Continued" };
const DECISIONS = { approve: "approval", deny: "denial", answer: "answer", resolve: "answer", resume: "go-ahead" };
const ASKS_AGAIN = {
  terms: ["It needs another approval", "This approval does not cover the call as it now stands, so it has not run."],
  preview: ["It needs a new decision", "What it would do has changed since this decision, so it has not run."],
  unknown_outcome: ["Nobody knows yet whether it happened", "It was started, and no result came back. Someone must find out."],
  question: ["It waits for an answer", "It has a question for a person."],
  breakpoint: ["It is paused", "Someone must let it continue."],
};
const WORKER = "A worker is the program that runs the agents. None is running for this now.";

const notice = (tone, title, ...more) => h("section", { class: `notice ${tone}` }, h("h3", {}, title), more);
const line = (...words) => h("p", {}, words);
const link = (href, text) => h("p", {}, h("a", { href }, text));

export const standingNotices = (ask, standing) => [
  standing.refusals.map(refusal),
  ask.status === "expired" && notice("", "Expired", line("Nobody decided in time, so this can no longer be decided.")),
  ask.status === "withdrawn" && notice("", "Withdrawn", line("The turn ended first, so there is nothing to decide.")),
  standing.cancelling && (ask.status === "open" || standing.waits_for) && notice("urgent", "Its turn is being cancelled",
    line("A call that has not started will not run."), link(turnHref(ask.turn), "See the turn")),
  ask.status === "open" && ask.pending_decisions.length > 0 && saved(ask, standing),
  ask.status === "decided" && !standing.cancelling && waiting(ask, standing),
];

const refusal = ({ by, verdict, edits, at, reason }) =>
  notice("refused", [visible(by), `’s ${DECISIONS[verdict]}${edits ? " with changes" : ""} was refused`],
    line(visible(reason)),
    h("p", { class: "muted" }, "It was sent ", ago(at), ", and had no effect."));

function saved(ask, { status, waits_for: waitsFor }) {
  const what = status === "pending" ? DECIDED[ask.pending_decisions.at(-1).verdict] : "A vote is saved";
  return notice("urgent", `${what}, waiting for a worker`,
    ask.pending_decisions.map((made) => [
      line(h("b", {}, visible(made.by)), ` ${DECIDED[made.verdict].toLowerCase()}`, made.args && " with changes", " ", ago(made.at), "."),
      made.args && diff("The changes", ask.args, made.args),
    ]),
    h("p", { class: "muted" }, waitsFor === "worker"
      ? `${WORKER} The decision is saved, and will be checked as soon as one is back.`
      : "The decision is saved, and a worker has yet to check it."));
}

function waiting(ask, standing) {
  const turn = link(turnHref(ask.turn), "Follow the turn");
  const next = (text) => standing.next_ask && link(askHref(standing.next_ask), text);
  switch (standing.waits_for) {
    case "ask": {
      const [title, why] = ASKS_AGAIN[standing.next_reason];
      return notice("urgent", title, line(why), next("Open the new ask"));
    }
    case "earlier_call":
      return notice("urgent", "It waits for an earlier call",
        line("Calls run in the order that the agent made them. ", h("code", {}, visible(standing.earlier_tool)),
          standing.next_ask ? " comes first, and still needs a decision." : " comes first, and has not finished."),
        next("Open the earlier ask") || turn);
    case "worker":
      return notice("urgent", `${DECIDED[ask.decisions.at(-1).verdict]}, waiting for a worker`, line(`${WORKER} It goes on as soon as one is back.`), turn);
    case "check":
      return notice("", "A worker is taking this up", turn);
    case "subagent":
      return notice("", "Another agent is working on it", link(turnHref(standing.subagent_turn), "Follow that agent"));
    case "event":
      return notice("", "It waits for a set time, or for something to happen", turn);
    case "repair":
      return notice("urgent", "Its turn is stuck", link(turnHref(ask.turn), "See why"));
    case "result":
      return notice("", "It is still running", line("The result shows here when it comes."), turn);
    default:
      return standing.next_ask && notice("", "This call asked again", line("What came of it also depended on that later ask."), next("Open the later ask"));
  }
}
