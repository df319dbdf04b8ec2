// The playground's answers: of a search, of a dry run and of a real call.

import { h, joined } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { href } from "../lib/router.js";
import { STATUSES } from "../lib/terms.js";
import { badge, banner, facts, panel, termBadge } from "./layout.js";
import { plainText } from "./markdown.js";
import { originReport } from "./origins.js";
import { cause, repairList, stepName } from "./outcome.js";
import { empty } from "./states.js";
import { fields, jsonBlock, prose } from "./values.js";

/** @import { Found, Hit, Rehearsal, Repair, Result } from "../lib/types.js" */

/** @type {import("../lib/terms.js").Terms} */
const DECISIONS = {
  run: ["Would run", "good"],
  hold: ["Would be held", "info"],
  deny: ["Would be denied", "warn"],
  needs_input: ["Needs input", "warn"],
};

/**
 * @param {Found} found
 * @param {(hit: Hit) => void} choose
 */
export function hitList({ tools, fits, warning }, choose) {
  if (!tools.length) return empty("search", t("No tool matches"), t("Try other words, or another caller."));
  const hits = tools.map((hit) =>
    h(
      "button.hit",
      { onclick: () => choose(hit), "data-stop": true },
      h("span.name", hit.name),
      h("span.muted", number(hit.score, { minimumFractionDigits: 2, maximumFractionDigits: 2 })),
      h("small.clamp", plainText(hit.tool.description ?? "")),
      !!hit.why?.matched?.length &&
        h(
          "span.row",
          hit.why.matched.map((word) => badge("plain", word)),
        ),
    ),
  );
  return [
    !fits && banner("warn", "alert", t("No tool fits well. These are the nearest.")),
    warning && banner("warn", "alert", warning),
    hits,
  ];
}

/** @param {Repair[]} repairs */
const repaired = (repairs) => repairs.length > 0 && [h("h3", t("Arguments were repaired")), repairList(repairs)];

/** @param {Rehearsal} rehearsal */
export const rehearsalPanel = ({
  decision,
  rule,
  error,
  summary,
  origins,
  steps,
  arguments: final,
  repairs,
  questions,
  request,
}) =>
  panel(
    t("Result of the dry run"),
    [
      cause({ status: "denied", error, questions }),
      facts([
        [t("Summary"), summary],
        [t("Rule"), rule],
        [t("Approvers"), steps.length > 0 && joined(steps.map(stepName), " → ")],
      ]),
      originReport(origins),
      repaired(repairs),
      !error && [h("h3", t("Final arguments")), fields(final)],
      request != null && [h("h3", t("The request as it will be sent")), jsonBlock(request)],
    ],
    termBadge(DECISIONS, decision),
  );

/** @param {Result} result */
export const resultPanel = (result) =>
  panel(
    t("Result"),
    [
      cause(result),
      result.approval && banner("info", "pause", h("strong", t("Held for approval")), h("p", result.approval.summary)),
      result.replayed && banner("info", "refresh", t("A repeat got the same result, and nothing was sent")),
      result.note && h("p.muted", prose(result.note)),
      repaired(result.repairs),
      result.data != null && jsonBlock(result.data),
      h("p", h("a", { href: href("calls", result.call_id) }, t("Open the call"))),
    ],
    h("div.row", h("small", duration(result.cost_ms)), termBadge(STATUSES, result.status)),
  );
