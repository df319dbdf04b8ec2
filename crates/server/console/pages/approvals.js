// The inbox. Nothing in it moves by itself: new calls join at the end, and finished ones stay until they are cleared.

import { get, hasStatus, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { inbox, itemsOf, onInbox } from "../lib/inbox.js";
import { keepsDigits } from "../lib/json.js";
import { approvalCard } from "../parts/approval-card.js";
import { banner, pageHead } from "../parts/layout.js";
import { announce } from "../parts/notices.js";
import { empty } from "../parts/states.js";

/** @import { Card } from "../parts/approval-card.js" */
/** @import { Page } from "../lib/router.js" */
/** @import { Inbox, Item } from "../lib/types.js" */

const roundingWarning = () =>
  !keepsDigits && banner("warn", "alert", t("This browser rounds long numbers. Update it before you decide a call."));

/**
 * Cards for calls, which follow them until they end.
 * @param {Item[]} items
 * @param {() => void} [onChange]
 */
function board(items, onChange) {
  const cards = new Map(items.map((item) => [item.call_id, approvalCard(item)]));
  const element = h(
    "div.stack",
    [...cards.values()].map((card) => card.element),
  );

  /** @param {() => void} change A card that it moves after all, as when one above grows, is steadied. */
  function carefully(change) {
    const places = new Map([...cards.values()].map((card) => [card, card.place()]));
    change();
    onChange?.();
    for (const card of cards.values()) {
      if (Math.abs(card.place() - (places.get(card) ?? Infinity)) > 2) card.steady();
    }
  }

  /** @param {Item} item */
  function join(item) {
    const card = approvalCard(item);
    cards.set(item.call_id, card);
    element.append(card.element);
    announce(t("A new call is waiting: {tool}", { tool: item.tool }));
  }

  /**
   * Asks what became of a call that the inbox does not list.
   * @param {string} id
   * @param {Card} card
   */
  async function follow(id, card) {
    try {
      const item = await get(path`inbox/${id}`);
      carefully(() => card.update(item));
    } catch (error) {
      // Anything else may pass, and the next poll asks again.
      if (hasStatus(error, 403, 404)) carefully(card.lose);
    }
  }

  /** @param {Item[]} listed */
  function sync(listed) {
    carefully(() => listed.forEach((item) => (cards.get(item.call_id)?.update ?? join)(item)));
    const ids = new Set(listed.map((item) => item.call_id));
    cards.forEach((card, id) => ids.has(id) || card.hasEnded() || follow(id, card));
  }

  const clear = () =>
    carefully(() => {
      for (const [id, card] of cards) {
        if (card.hasEnded() && cards.delete(id)) card.element.remove();
      }
    });
  return { element, cards, sync, clear };
}

/** @type {Page} */
export async function approvalsPage(_route, leaving) {
  /** @type {Inbox} */
  let latest = await get("inbox");
  const list = board(itemsOf(latest), showState);
  const clear = h("button.button", { onclick: list.clear }, t("Clear finished"));
  const nothing = h(
    "div.panel",
    empty("check", t("Nothing is waiting"), t("Calls that need a person appear here by themselves.")),
  );
  const more = h("p.muted", t("More calls are waiting. They appear as these are decided."));

  function showState() {
    clear.disabled = ![...list.cards.values()].some((card) => card.hasEnded());
    nothing.hidden = list.cards.size > 0;
    more.hidden = !latest.is_cut;
  }

  showState();
  onInbox(() => {
    if (inbox.latest && !inbox.isStale) list.sync(itemsOf((latest = inbox.latest)));
  }, leaving);
  const head = pageHead(t("Approvals"), { note: t("Calls that wait for a person's word."), actions: clear });
  return h("div.narrow.stack", head, roundingWarning(), nothing, list.element, more);
}

/** @type {Page} */
export async function approvalPage({ id }, leaving) {
  const head = pageHead(t("Approval"), { back: ["#/approvals", t("All approvals")] });
  /** @type {Item | null} */
  const item = await get(path`inbox/${id}`).catch((error) =>
    hasStatus(error, 403, 404) ? null : Promise.reject(error),
  );
  if (!item) return [head, empty("search", t("There is no such call"), t("It may be too old, or not yours to see."))];

  const list = board([item]);
  onInbox(() => {
    if (inbox.latest && !inbox.isStale)
      list.sync(itemsOf(inbox.latest).filter(({ call_id }) => call_id === item.call_id));
  }, leaving);
  return h("div.narrow.stack", head, roundingWarning(), list.element);
}
