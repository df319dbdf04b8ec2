// What a person reads before deciding a call, and afterwards.

import { askedOf, phaseOf } from "../lib/deciding.js";
import { h, joined } from "../lib/dom.js";
import { sentence, t } from "../lib/i18n.js";
import { hasMembers } from "../lib/json.js";
import { href } from "../lib/router.js";
import { readsRecord } from "../lib/session.js";
import { ago, banner, fold } from "./layout.js";
import { originReport } from "./origins.js";
import { stepName } from "./outcome.js";
import { fields, jsonBlock, literal, name, prose, quote } from "./values.js";

/** @import { Asked, Item } from "../lib/approval-types.js" */

/** A description of more characters is folded. */
const LONG = 160;

/** @param {{ caller: string, user?: string }} call */
export const asker = ({ caller, user }) =>
  user ? sentence("{caller} for {user}", { caller: name(caller), user: name(user) }) : name(caller);

/** @param {Item} item */
function about({ description }) {
  if (description.length > LONG) return fold(t("What this tool does"), () => h("p.muted", prose(description)));
  return description && h("p.muted", prose(description));
}

/** @param {Item} item */
function planStep({ plan, step }) {
  if (!plan) return null;
  const text = sentence("Step {step} of a plan", { step: name(step) });
  return h("p.muted", readsRecord() ? h("a", { href: href("calls", plan) }, text) : text);
}

/**
 * The arguments, each with what its tool says of it.
 * @param {Item} item
 * @param {unknown} given
 */
function described({ parameters }, given) {
  if (given === undefined) return null;
  if (!hasMembers(given) || !Object.keys(given).length) return fields(given);
  const rows = Object.entries(given).map(([key, value]) => {
    const meaning = joined([parameters[key]?.title, parameters[key]?.description], " · ");
    return h("div", h("dt", key), h("dd", fields(value, 1)), meaning.length > 0 && h("dd.meaning", meaning));
  });
  return h("dl.fields", rows);
}

/** @param {Item} item */
const changes = ({ repairs }) =>
  repairs.length > 0 &&
  h(
    "figure",
    h("figcaption", t("Changed since the agent asked")),
    repairs.map(({ field, from, to }) => h("p", h("code", field), " ", literal(from), " → ", literal(to))),
  );

/** @param {Asked} approval */
const terms = ({ steps, escalated_to, rule, expires_at }) =>
  h(
    "p.terms",
    !!steps?.length && h("span", sentence("Needs {people}", { people: joined(steps.map(stepName).map(name), " → ") })),
    escalated_to && h("span", sentence("Escalated to {role}", { role: name(escalated_to) })),
    rule && h("span", sentence("Rule {rule}", { rule: name(rule) })),
    h("span", sentence("Expires {when}", { when: ago(expires_at) })),
  );

/**
 * @param {Item} item
 * @param {Asked} asked
 */
const summarized = (item, { summary, words, origins, arguments: given }) => [
  h("h2", summary),
  about(item),
  planStep(item),
  words && h("figure", h("figcaption", t("The user said")), quote(words)),
  item.approval && originReport(origins),
  described(item, given),
  changes(item),
];

/** @param {Asked} approval */
const requestFold = ({ request }) =>
  request != null && fold(t("The request as it will be sent"), () => jsonBlock(request));

/** @param {Item} item */
const inDoubt = (item) => [
  h("h2", t("Did this write take effect?")),
  item.past_approval ? h("p", item.past_approval.summary) : about(item),
  planStep(item),
  item.error && h("p", prose(item.error.message)),
  described(item, item.arguments),
  h("p.muted", t("Look in the upstream system first. If you say that it had no effect, it can be sent again.")),
];

/** @param {Item} item */
export function approvalDetails(item) {
  if (phaseOf(item) === "doubt") return inDoubt(item);
  const asked = askedOf(item);
  if (!asked) return [about(item), planStep(item), described(item, item.arguments)];
  if (!item.approval) return summarized(item, asked);
  return [
    summarized(item, asked),
    terms(asked),
    requestFold(asked),
    item.paused && banner("warn", "pause", h("strong", t("It cannot be approved now")), h("p", prose(item.paused))),
  ];
}
