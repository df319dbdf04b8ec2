// Deciding several calls at once. Each is decided by itself, as it stood when the confirmation listed it.

import { explain } from "../lib/api.js";
import { mayApprove } from "../lib/deciding.js";
import { fill, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { asker } from "./approval-details.js";
import { outcome } from "./approval-outcome.js";
import { attempt, field, problemLine } from "./controls.js";
import { openDialog } from "./dialog.js";
import { badge } from "./layout.js";
import { isSuspect } from "./origins.js";
import { prose } from "./values.js";

/** @import { Card } from "./approval-card.js" */
/** @typedef {"approve" | "reject"} Verb */

/**
 * @param {Card} card
 * @param {Verb} verb
 */
function entry(card, verb) {
  const shown = card.item();
  const result = h("div", { role: "status" });
  const element = h(
    "li",
    h("strong", shown.approval?.summary),
    h("small", shown.tool, " · ", asker(shown)),
    shown.approval?.origins?.some(isSuspect) && badge("warn", t("Has values to check")),
    result,
  );

  /** @param {string} [reason] */
  async function send(reason) {
    const objection = await card.decide(shown, verb, { reason }).catch(explain);
    fill(result, objection ? h("p.problem", prose(objection)) : outcome(card.item()));
  }
  return { element, send };
}

/**
 * @param {Card[]} cards
 * @param {Verb} verb
 * @param {number} leftOut How many more are selected.
 */
function confirm(cards, verb, leftOut) {
  const entries = cards.map((card) => entry(card, verb));
  const reason = h("input", { autocomplete: "off" });
  const problem = problemLine();
  const close = h("button.button", { onclick: () => dialog.close() }, t("Cancel"));
  const onclick = attempt(problem, async () => {
    reason.readOnly = true;
    // Closing the dialog spares those that have not been sent.
    for (const { send } of entries) if (dialog.open) await send(reason.value.trim() || undefined);
    fill(close, t("Done"));
    close.focus();
    reasonField.hidden = proceed.hidden = true;
  });
  const reasonField = field(t("Reason (optional)"), reason, t("A call whose card has a reason keeps that one."));
  const proceed =
    verb === "approve"
      ? h("button.button.primary", { onclick }, t("Approve"))
      : h("button.button.grave", { onclick }, t("Reject"));
  const dialog = openDialog(
    t(verb === "approve" ? "Approve these calls ({n})" : "Reject these calls ({n})", { n: cards.length }),
    h(
      "div.stack",
      h(
        "ol.batch",
        { tabindex: 0 },
        entries.map(({ element }) => element),
      ),
      leftOut > 0 && h("p.muted", t("Left out, since you cannot do this with them now: {n}", { n: leftOut })),
      reasonField,
      problem,
      h("div.row.end", close, proceed),
    ),
  );
}

/** @param {() => Card[]} cards */
export function selectionBar(cards) {
  const selectable = () => cards().filter((card) => !card.tick.disabled);
  const selected = () => cards().filter((card) => card.tick.checked);
  const fitFor = (/** @type {Verb} */ verb) =>
    selected().filter((card) => (verb === "approve" ? mayApprove(card.item()) : card.item().may.reject));
  const opener = (/** @type {Verb} */ verb) => () =>
    confirm(fitFor(verb), verb, selected().length - fitFor(verb).length);

  const all = h("input", { type: "checkbox", "aria-label": t("Select all"), onchange: selectAll });
  const count = h("span");
  const reject = h("button.button", { onclick: opener("reject") }, t("Reject…"));
  const approve = h("button.button.primary", { onclick: opener("approve") }, t("Approve…"));
  const element = h("div.selection", h("label.tick", all, count), reject, approve);

  function selectAll() {
    for (const card of selectable()) card.tick.checked = all.checked;
    refresh();
  }

  function refresh() {
    const n = selected().length;
    element.hidden = !cards().length;
    element.classList.toggle("in-use", n > 0);
    all.disabled = !selectable().length;
    all.checked = n > 0 && n === selectable().length;
    all.indeterminate = n > 0 && !all.checked;
    fill(count, n ? t("{n} selected", { n }) : t("Select all"));
    reject.disabled = !fitFor("reject").length;
    approve.disabled = !fitFor("approve").length;
  }
  return { element, refresh };
}
