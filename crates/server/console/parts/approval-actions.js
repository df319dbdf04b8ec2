// What a person can do with one call. The reason is never redrawn, so what is half typed and the focus survive.

import { phaseOf } from "../lib/deciding.js";
import { fill, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { keepsDigits } from "../lib/json.js";
import { session } from "../lib/session.js";
import { askForCorrection } from "./approval-correction.js";
import { askForGrant } from "./approval-grant.js";
import { outcome } from "./approval-outcome.js";

/** @import { Item, Verb } from "../lib/approval-types.js" */
/** @typedef {(shown: Item, verb: Verb, answer?: object) => Promise<unknown>} Decide */

/** Long enough to notice that a card has come, moved or changed, before a click on it counts. */
const STEADY_MS = 700;

/** @type {Map<string, string>} Reasons that are not sent yet, by person and call. They outlive a change of page. */
const drafts = new Map();

/**
 * @param {string} id The call's.
 * @param {Decide} decide If it fails, a dialog stays open and says why.
 * @param {Decide} decideOnCard The same for a button, whose failure the card shows.
 */
export function approvalActions(id, decide, decideOnCard) {
  const draft = `${session.person?.name} ${id}`;
  /** @type {HTMLInputElement} */
  const reason = h("input", {
    "aria-label": t("Reason (optional)"),
    placeholder: t("Reason (optional)"),
    value: drafts.get(draft),
    autocomplete: "off",
    "data-key": "r",
    oninput: () => drafts.set(draft, reason.value),
  });
  const choices = h("div.choices");
  const element = h("footer", reason, choices);
  let steadyTimer = 0;

  /**
   * @param {string} selector
   * @param {string} label
   * @param {() => unknown} work
   * @param {import("../lib/dom.js").Attributes} [attributes]
   */
  function button(selector, label, work, attributes) {
    async function onclick() {
      if (element.ariaDisabled || element.querySelector("[aria-busy]")) return;
      control.ariaBusy = "true";
      await work();
      control.ariaBusy = null;
    }
    const control = /** @type {HTMLElement} */ (h(selector, { onclick, ...attributes }, label));
    return control;
  }

  /** @param {Item} item */
  function whileHeld(item) {
    const { may } = item;
    const [disabled, mayCorrect] = [Boolean(item.paused), may.correct && keepsDigits];
    const approve = (/** @type {object} */ answer) => decide(item, "approve", answer);
    return [
      !may.decide && outcome(item),
      mayCorrect && button("button.button.quiet", t("Correct…"), () => askForCorrection(item, approve), { disabled }),
      !!may.grant && button("button.button.quiet", t("Grant…"), () => askForGrant(item, approve), { disabled }),
      may.withdraw && !may.reject && button("button.button.quiet", t("Withdraw"), () => decideOnCard(item, "cancel")),
      may.reject && button("button.button", t("Reject"), () => decideOnCard(item, "reject")),
      may.decide &&
        button("button.button.primary", t("Approve"), () => decideOnCard(item, "approve"), {
          disabled,
          "data-key": "a",
        }),
    ];
  }

  /** @param {Item} item */
  function choicesFor(item) {
    if (phaseOf(item) === "held") return whileHeld(item);
    if (!item.may.decide) return outcome(item);
    return [
      button("button.button", t("It had no effect"), () => decideOnCard(item, "settle", { took_effect: false })),
      button("button.button", t("It took effect"), () => decideOnCard(item, "settle", { took_effect: true })),
    ];
  }

  /**
   * @param {import("../lib/dom.js").Child} content
   * @param {boolean} takesReason
   */
  function show(content, takesReason) {
    const losesFocus = (takesReason ? choices : element).contains(document.activeElement);
    if (losesFocus) element.closest("article")?.focus({ preventScroll: true });
    reason.hidden = !takesReason;
    fill(choices, content);
  }

  return {
    element,
    /** @param {Item} item Each button decides the call as it is here, whatever comes later. */
    draw: (item) => show(choicesFor(item), Boolean(item.may.decide || item.may.reject)),
    /** @param {string} text */
    close: (text) => show(h("p.outcome.plain", text), false),
    reason: () => reason.value.trim() || undefined,
    forgetReason() {
      drafts.delete(draft);
      reason.value = "";
    },
    /** Ignores clicks for a moment, since they were aimed at whatever was here before. */
    steady() {
      element.ariaDisabled = "true";
      clearTimeout(steadyTimer);
      steadyTimer = setTimeout(() => (element.ariaDisabled = null), STEADY_MS);
    },
  };
}
