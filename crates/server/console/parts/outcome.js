// Why a call did not succeed, and what was changed or asked on its way.

import { h } from "../lib/dom.js";
import { sentence, t } from "../lib/i18n.js";
import { translated } from "../lib/phrases.js";
import { CODES, OUTCOMES, outcomeOf, toneOf, wording } from "../lib/terms.js";
import { banner } from "./layout.js";
import { literal, prose } from "./values.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Failure, Question, Repair, Step } from "../lib/types.js" */

/** @param {Question[]} questions Most name their own field. */
export const questionList = (questions) =>
  h(
    "ul.list",
    questions.map(({ field, problem }) =>
      h("li", !problem.includes(`\`${field}\``) && [h("code", field), " "], prose(translated(problem))),
    ),
  );

/** @param {Repair[]} repairs */
export const repairList = (repairs) =>
  h(
    "ul.list",
    repairs.map(({ field, from, to, reason }) =>
      h("li", h("code", field), " ", literal(from), " → ", literal(to), h("small", prose(translated(reason)))),
    ),
  );

/** @param {string[]} differences Where a shadow strayed from the live version. */
export const differenceList = (differences) =>
  h(
    "div.row",
    differences.map((difference) => h("code", difference)),
  );

/** @param {Step} step */
export const stepName = ({ role, quorum }) => (role ?? t("any approver")) + (quorum > 1 ? ` × ${quorum}` : "");

/**
 * @param {{ status: string, error?: Failure, questions?: Question[] }} call
 * @param {Child} [more]
 */
export function cause({ status, error, questions }, more) {
  if (!error) return null;
  const content = [
    h("h2", wording(CODES, error.code), " ", h("code", error.code)),
    h("p.message", prose(error.message)),
    !!questions?.length && questionList(questions),
    error.suggestion && h("p.muted", sentence("The agent was told: {advice}", { advice: prose(error.suggestion) })),
    more,
  ];
  return h(
    "section.cause",
    { "aria-label": t("Cause") },
    banner(toneOf(OUTCOMES, outcomeOf(status, error.code)), "alert", content),
  );
}
