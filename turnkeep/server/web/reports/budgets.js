// The tenants' budgets, and the dialogs that set and lift them.

import { get, post, remove } from "../api.js";
import { formDialog } from "../dialog.js";
import { badge, can, h } from "../dom.js";
import { ago, count, money } from "../format.js";
import { region } from "../turns/live.js";
import { panel } from "../turns/pieces.js";
import { choice, field } from "./filters.js";

const PERIODS = ["day", "week", "month"].map((per) => [per, per]);

export const tenantName = (tenant) => tenant || "Sessions with no tenant";

function edit(budget, existing, reload) {
  const amount = (name, step, inputmode) => h("input", { type: "number", name, min: 0, step, inputmode, value: budget?.[name] ?? "" });
  const fields = [
    !budget && field("Tenant", h("input", { name: "tenant" }), "The part of its session ids before the first “/”. Leave it empty for the sessions that have none."),
    field("US dollars", amount("cost", "any", "decimal"), "Requests with no known price count as free."),
    field("Tokens", amount("tokens", 1, "numeric")),
    field("For each", choice({ name: "per", value: budget?.per ?? "month" }, PERIODS), "Counted in UTC. A week starts on Monday."),
  ];
  const title = budget ? `Budget of ${tenantName(budget.tenant)}` : "Set a budget";
  formDialog({ title, hint: "Once either amount is spent, the tenant's turns fail until the next period.", fields, verb: "Save" }, async (typed) => {
    const tenant = budget?.tenant ?? typed.tenant.trim();
    if (!typed.cost && !typed.tokens) throw new Error("Give dollars, tokens or both.");
    if (!budget && existing.some((each) => each.tenant === tenant)) throw new Error("This tenant has a budget already. Change that one.");
    const number = (text) => (text ? Number(text) : null);
    await post("/budgets", { tenant, cost: number(typed.cost), tokens: number(typed.tokens), per: typed.per });
    await reload();
  });
}

const lift = ({ tenant }, reload) =>
  formDialog({ title: `Lift the budget of ${tenantName(tenant)}?`, hint: "Its turns can then spend without a limit.", verb: "Lift it", kind: "danger" },
    () => remove(`/budgets?${new URLSearchParams({ tenant })}`).then(reload));

function row(budget, controls) {
  const limits = [[budget.spent_cost, budget.cost, money, ""], [budget.spent_tokens, budget.tokens, count, " tokens"]].filter(([, most]) => most != null);
  return h("li", {},
    h("div", {},
      h("b", {}, tenantName(budget.tenant)), " ",
      limits.some(([spent, most]) => spent >= most) && badge("failed", "Spent: its turns fail"),
      h("div", { class: "muted" }, "Starts again ", ago(budget.resets_at), budget.spent_is_partial && ". What it spent before the budget was set is not counted yet")),
    h("div", {}, limits.map(([spent, most, format, unit]) => h("label", { class: "spent" },
      `${format(spent)} of ${format(most)}${unit} a ${budget.per}`,
      h("meter", { max: 1, low: 0.8, high: 0.9999, optimum: 0, value: most ? Math.min(1, spent / most) : 1 })))),
    controls);
}

export function budgets(me) {
  // A tenant's own admin may not change the tenant's budget.
  const mayChange = can(me, "admin") && !me.prefix;
  const action = (text, about, onclick) => h("button", { class: "btn", "aria-label": `${text} the budget of ${tenantName(about.tenant)}`, onclick }, text);
  const { node, show } = region((all) => panel("Budgets",
    all.length
      ? h("ul", { class: "records" }, all.map((each) => row(each, mayChange && h("div", { class: "buttons" },
        action("Change", each, () => edit(each, all, load)), action("Lift", each, () => lift(each, load))))))
      : h("p", { class: "muted" }, me.prefix ? "No budget covers just your sessions." : "No tenant has a budget."),
    mayChange && h("button", { class: "btn", onclick: () => edit(null, all, load) }, "Set a budget")));
  const load = () => get("/budgets").then(show);
  return { node, load };
}
