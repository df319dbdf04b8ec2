// One call that waits for a person. It is updated in place, so a half-typed reason and the focus survive.

import { path, post } from "../lib/api.js";
import { fill, h, joined } from "../lib/dom.js";
import { sentence, t } from "../lib/i18n.js";
import { watchInbox } from "../lib/inbox.js";
import { href } from "../lib/router.js";
import { session } from "../lib/session.js";
import { CODES, STATUSES, toneOf, wording } from "../lib/terms.js";
import { approvalDetails, decisionList } from "./approval-details.js";
import { attempt, problemLine } from "./controls.js";
import { ago, badge, termBadge } from "./layout.js";
import { announce } from "./notices.js";
import { name, prose } from "./values.js";

/** @import { Item, Result } from "../lib/types.js" */
/** @typedef {ReturnType<typeof approvalCard>} Card */

/** Long enough to notice that a card has come or moved, before a click on it counts. */
const STEADY_MS = 700;

/** @type {Map<string, string>} Reasons that are not sent yet, by person and call. They outlive a change of page. */
const drafts = new Map();

/** @param {Result} call */
function phaseOf(call) {
  if (call.status === "unknown") return "doubt";
  if (call.status !== "pending") return "ended";
  return call.approval ? "held" : "running";
}

/** @param {Item} item */
function outcome(item) {
  const text = {
    held: t("Waiting for somebody else to decide."),
    doubt: t("Waiting for somebody else to decide."),
    running: t("Approved, and running."),
    ended: item.error
      ? [h("strong", wording(CODES, item.error.code)), " ", prose(item.error.message)]
      : t("The call succeeded."),
  }[phaseOf(item)];
  return h(`p.outcome.${toneOf(STATUSES, item.status)}`, text);
}

/** @param {Item} first */
export function approvalCard(first) {
  let item = first;
  let [drawn, steadyTimer] = [{ phase: "", state: "" }, 0];
  const draft = `${session.person?.name} ${item.call_id}`;
  const [status, details, decisions, footer, problem] = [
    h("span"),
    h("div.stack"),
    h("div.agreed"),
    h("footer"),
    problemLine(),
  ];
  /** @type {HTMLInputElement} */
  const reason = h("input", {
    "aria-label": t("Reason (optional)"),
    placeholder: t("Reason (optional)"),
    value: drafts.get(draft),
    autocomplete: "off",
    "data-key": "r",
    oninput: () => drafts.set(draft, reason.value),
  });
  const link = session.person?.is_admin ? href("calls", item.call_id) : href("approvals", item.call_id);
  const asker = item.user
    ? sentence("{caller} for {user}", { caller: name(item.caller), user: name(item.user) })
    : name(item.caller);
  const element = h(
    "article.approval",
    { tabindex: -1, "data-stop": true, "aria-label": item.tool },
    h(
      "header",
      status,
      h("a.name", { href: link }, item.tool),
      h("span.muted", joined([asker, ago(item.received_at)], " · ")),
    ),
    details,
    decisions,
    footer,
    problem,
  );

  /**
   * @param {string} selector
   * @param {string} label
   * @param {"approve" | "reject" | "settle" | "cancel"} verb
   * @param {object} [answer]
   */
  function button(selector, label, verb, answer) {
    const send = attempt(problem, async () => {
      const body = { ...answer, reason: reason.value.trim() || undefined };
      /** @type {Result} */
      const result = await post(path`calls/${item.call_id}/${verb}`, body);
      drafts.delete(draft);
      reason.value = "";
      // Whether this person has a further say is for the next poll to tell.
      update({ ...item, approval: undefined, ...result, may_decide: false });
      announce(footer.textContent);
      watchInbox();
    });
    const onclick = (/** @type {Event} */ event) =>
      footer.ariaDisabled || footer.querySelector("[aria-busy]") || send(event);
    return h(selector, { onclick, "data-key": verb === "approve" && "a" }, label);
  }

  function actions() {
    const phase = phaseOf(item);
    if (phase === "held" && item.may_decide) {
      return [
        reason,
        button("button.button", t("Reject"), "reject"),
        button("button.button.primary", t("Approve"), "approve"),
      ];
    }
    if (phase === "doubt" && item.may_decide) {
      return [
        reason,
        button("button.button", t("It had no effect"), "settle", { took_effect: false }),
        button("button.button", t("It took effect"), "settle", { took_effect: true }),
      ];
    }
    const mayWithdraw = phase === "held" && (session.person?.is_admin || session.person?.name === item.caller);
    return [outcome(item), mayWithdraw && button("button.button.quiet", t("Withdraw"), "cancel")];
  }

  /** @param {Item} next */
  function update(next) {
    if (drawn.phase === "ended") return;
    item = next;
    const phase = phaseOf(item);
    const state = `${phase} ${item.may_decide}`;
    if (element.isConnected && state !== drawn.state) keepHeight();
    if (item.approval?.decisions && item.approval.decisions.length !== decisions.childElementCount) {
      fill(decisions, decisionList(item.approval.decisions));
    }
    if (phase !== drawn.phase) {
      element.dataset.phase = phase;
      fill(status, phase === "held" ? badge("info", t("Held")) : termBadge(STATUSES, item.status));
      if (phase === "held" || phase === "doubt") fill(details, approvalDetails(item));
    }
    if (state !== drawn.state) {
      if (footer.contains(document.activeElement)) element.focus({ preventScroll: true });
      fill(footer, actions());
      if (drawn.state && item.may_decide) steady();
    }
    drawn = { phase, state };
  }

  /** A card never shrinks, or the next one's buttons would slide under the pointer. */
  function keepHeight() {
    element.style.minHeight = `${element.getBoundingClientRect().height}px`;
  }

  /** Ignores clicks for a moment, since they were aimed at whatever was here before. */
  function steady() {
    footer.ariaDisabled = "true";
    clearTimeout(steadyTimer);
    steadyTimer = setTimeout(() => (footer.ariaDisabled = null), STEADY_MS);
  }

  /** The call is no longer this person's to see. */
  function lose() {
    keepHeight();
    element.dataset.phase = drawn.phase = "ended";
    fill(status, badge("plain", t("Closed")));
    fill(footer, h("p.outcome.plain", t("This call no longer waits for you.")));
  }

  update(first);
  return {
    element,
    update,
    steady,
    lose,
    hasEnded: () => drawn.phase === "ended",
    /** Where its buttons are in the window. */
    place: () => footer.getBoundingClientRect().top,
  };
}
