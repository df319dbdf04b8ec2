// Cards that follow their calls until they end. Nothing moves by itself: new calls join at the end, and finished ones
// stay until they are cleared.

import { get, hasStatus, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { approvalCard } from "./approval-card.js";
import { announce } from "./notices.js";

/** @import { Item } from "../lib/approval-types.js" */
/** @import { Card } from "./approval-card.js" */

/**
 * @param {Item[]} items
 * @param {() => void} [onChange] With it, cards can be selected.
 */
export function approvalBoard(items, onChange) {
  /** @type {Map<string, Card>} */
  const cards = new Map();
  const element = h("div.stack");
  let listed = new Set(items.map((item) => item.call_id));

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
    const card = approvalCard(item, { carefully, onSelect: onChange });
    cards.set(item.call_id, card);
    element.append(card.element);
  }

  /** @param {Card} card Asks what became of a call that the inbox does not list. */
  async function follow(card) {
    const askedAt = performance.now();
    try {
      const item = await get(path`inbox/${card.item().call_id}`);
      carefully(() => card.update(item, askedAt));
    } catch (error) {
      // Anything else may pass, and the next poll asks again.
      if (hasStatus(error, 403, 404)) carefully(card.lose);
    }
  }

  /** @param {import("../lib/approval-types.js").Inbox} page */
  async function sync({ cards: found, askedAt }) {
    listed = new Set(found.map((item) => item.call_id));
    carefully(() => {
      for (const item of found) {
        cards.get(item.call_id)?.update(item, askedAt);
        if (cards.has(item.call_id)) continue;
        join(item);
        announce(t("A new call is waiting: {tool}", { tool: item.tool }));
      }
    });
    const missing = [...cards].filter(([id, card]) => !listed.has(id) && !card.hasEnded());
    await Promise.all(missing.map(([, card]) => follow(card)));
  }

  /** Those that have ended, or have left the list to wait for somebody else. */
  const finished = () =>
    [...cards].filter(([id, card]) => card.hasEnded() || !(listed.has(id) || card.item().may.decide));

  const clear = () =>
    carefully(() => {
      for (const [id, card] of finished()) {
        cards.delete(id);
        card.element.remove();
      }
    });

  items.forEach(join);
  return { element, sync, clear, cards: () => [...cards.values()], hasFinished: () => finished().length > 0 };
}
