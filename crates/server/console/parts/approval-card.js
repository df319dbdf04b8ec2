// One call that waits for a person. It is updated in place, and nothing that it says outlives the state it was said of.

import { explain } from "../lib/api.js";
import { askedOf, phaseOf, sendDecision } from "../lib/deciding.js";
import { fill, h, joined } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { watchInbox } from "../lib/inbox.js";
import { href } from "../lib/router.js";
import { readsRecord } from "../lib/session.js";
import { STATUSES } from "../lib/terms.js";
import { approvalActions } from "./approval-actions.js";
import { approvalDetails, asker } from "./approval-details.js";
import { decisionList, outcome } from "./approval-outcome.js";
import { problemLine } from "./controls.js";
import { ago, badge, banner, termBadge } from "./layout.js";
import { announce } from "./notices.js";
import { prose } from "./values.js";

/** @import { Item, Verb } from "../lib/approval-types.js" */
/** @typedef {ReturnType<typeof approvalCard>} Card */

/** @param {Item} item What an error or a warning is about. */
const stateOf = (item) => JSON.stringify([phaseOf(item), askedOf(item)?.edition, item.paused]);

/** @param {Item} item All that a card is drawn from. */
const lookOf = (item) => JSON.stringify([stateOf(item), askedOf(item), item.may, item.decisions]);

/**
 * @param {Item} first
 * @param {{ carefully: (change: () => void) => void, onSelect?: () => void }} board Every change goes through it.
 */
export function approvalCard(first, { carefully, onSelect }) {
  let [item, knownAt, isLost, isDeciding] = [first, 0, false, false];
  const [status, details, decisions] = [h("span"), h("div.stack"), h("div.agreed")];
  const [warning, problem] = [h("div.warning", { role: "alert" }), problemLine()];
  const tick = h("input", { type: "checkbox", "aria-label": t("Select this call"), onchange: onSelect });
  const actions = approvalActions(item.call_id, decide, decideOnCard);
  const link = readsRecord() ? href("calls", item.call_id) : href("approvals", item.call_id);
  const element = h(
    "article.approval",
    { tabindex: -1, "data-stop": true, "aria-label": item.tool },
    h(
      "header",
      onSelect && h("label.tick", tick),
      status,
      h("a.name", { href: link }, item.tool),
      h("span.muted", joined([asker(item), ago(item.received_at)], " · ")),
    ),
    details,
    decisions,
    warning,
    actions.element,
    problem,
  );

  /**
   * @param {Item} shown The call as the person has read it.
   * @param {Verb} verb
   * @param {object} [answer]
   * @returns {Promise<string | undefined>} Why it did not count, if it did not.
   */
  async function decide(shown, verb, answer) {
    isDeciding = true;
    const sent = sendDecision(shown, verb, { ...answer, ...(actions.reason() && { reason: actions.reason() }) });
    const { item: next, notCounted } = await sent.finally(() => (isDeciding = false));
    carefully(() => {
      tick.checked = false;
      update(next, performance.now());
      fill(problem);
      if (notCounted) warn(notCounted);
      else fill(warning);
    });
    if (!notCounted) actions.forgetReason();
    announce(outcome(item).textContent);
    watchInbox();
    return notCounted;
  }

  /** @type {import("./approval-actions.js").Decide} */
  function decideOnCard(shown, verb, answer) {
    carefully(() => fill(problem));
    return decide(shown, verb, answer).catch((error) => carefully(() => fill(problem, prose(explain(error)))));
  }

  /** @param {string} text */
  const warn = (text) => fill(warning, banner("warn", "alert", h("p", prose(text))));

  function draw() {
    const phase = phaseOf(item);
    element.dataset.phase = phase;
    fill(status, phase === "held" ? badge("info", t("Held")) : termBadge(STATUSES, item.status));
    if (details.contains(document.activeElement)) element.focus({ preventScroll: true });
    fill(details, approvalDetails(item));
    fill(decisions, decisionList(item));
    actions.draw(item);
    tick.disabled = phase !== "held" || !(item.may.decide || item.may.reject);
    if (tick.disabled) tick.checked = false;
  }

  /**
   * @param {Item} next
   * @param {number} askedAt An answer that may predate a decision or a later answer is dropped.
   */
  function update(next, askedAt) {
    if (isDeciding || askedAt < knownAt) return;
    const before = item;
    // The gateway gives the arguments of a call that was never held only while it is in doubt.
    [item, knownAt] = [{ arguments: before.arguments, ...next }, askedAt];
    if (lookOf(item) === lookOf(before) && !isLost) return;

    isLost = false;
    keepHeight();
    draw();
    if (item.may.decide || item.may.reject) actions.steady();
    if (stateOf(item) !== stateOf(before)) fill(problem);
    if (before.approval && !item.approval) fill(warning);
    if (item.approval && item.approval.edition !== before.approval?.edition) {
      tick.checked = false;
      warn(t("This call has changed. Read it again."));
    }
  }

  /** A card never shrinks, or the next one's buttons would slide under the pointer. */
  function keepHeight() {
    element.style.minHeight = `${element.getBoundingClientRect().height}px`;
  }

  /** The call is no longer this person's to see. */
  function lose() {
    keepHeight();
    [isLost, tick.disabled, tick.checked] = [true, true, false];
    element.dataset.phase = "ended";
    fill(status, badge("plain", t("Closed")));
    fill(problem);
    fill(warning);
    actions.close(t("This call no longer waits for you."));
  }

  draw();
  return {
    element,
    tick,
    update,
    decide,
    lose,
    steady: actions.steady,
    item: () => item,
    hasEnded: () => isLost || phaseOf(item) === "ended",
    /** Where its buttons are in the window. */
    place: () => actions.element.getBoundingClientRect().top,
  };
}
