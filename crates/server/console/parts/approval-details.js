// What a person reads before deciding a call.

import { h, joined } from "../lib/dom.js";
import { sentence, t } from "../lib/i18n.js";
import { icon } from "./icons.js";
import { ago, fold } from "./layout.js";
import { originReport } from "./origins.js";
import { stepName } from "./outcome.js";
import { fields, jsonBlock, name, prose, quote } from "./values.js";

/** @import { Approval, Decision, Item } from "../lib/types.js" */

/** @param {Approval} approval */
const held = ({ summary, words, arguments: given, request, rule, origins, steps, expires_at }) => [
  h("h2", summary),
  words && h("figure", h("figcaption", t("The user said")), quote(words)),
  originReport(origins),
  fields(given),
  h(
    "p.terms",
    !!steps?.length && h("span", sentence("Needs {people}", { people: joined(steps.map(stepName).map(name), " → ") })),
    rule && h("span", sentence("Rule {rule}", { rule: name(rule) })),
    h("span", sentence("Expires {when}", { when: ago(expires_at) })),
  ),
  request != null && fold(t("The request as it will be sent"), () => jsonBlock(request)),
];

/** @param {Item} item */
const inDoubt = ({ error, arguments: given }) => [
  h("h2", t("Did this write take effect?")),
  error && h("p", prose(error.message)),
  fields(given),
  h("p.muted", t("Look in the upstream system first. If you say that it had no effect, it can be sent again.")),
];

/** @param {Item} item */
export const approvalDetails = (item) => (item.approval ? held(item.approval) : inDoubt(item));

/** @param {Decision[]} decisions Those of a held call are all approvals. */
export const decisionList = (decisions) =>
  decisions.map(({ by, at, reason }) =>
    h(
      "p",
      icon("check"),
      h(
        "span",
        joined([sentence("{person} approved", { person: name(by) }), ago(at), reason && h("bdi", reason)], " · "),
      ),
    ),
  );
