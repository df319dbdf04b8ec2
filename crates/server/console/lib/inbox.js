// Keeps the inbox fresh on every page, for the badge and for the list.

import { get } from "./api.js";
import { session } from "./session.js";

/** @import { Inbox } from "./approval-types.js" */

const POLL_MS = 2000;

/** `latest` is the first page of the calls that this person can decide now, and `count` its length. */
export const inbox = { latest: /** @type {Inbox | null} */ (null), count: 0, isStale: false };

const changes = new EventTarget();
let [round, timer] = [0, 0];

/**
 * One page. It is empty only if no further one follows.
 * @param {import("./router.js").Query} [query]
 * @returns {Promise<Inbox>}
 */
export async function readInbox(query) {
  const askedAt = performance.now();
  const { cards, next } = await get("inbox", query);
  return next && !cards.length ? readInbox({ ...query, after: next }) : { cards, next, askedAt };
}

/** Asks now, and from then on. An answer that is still on its way is dropped, as it may predate a decision. */
export async function watchInbox() {
  const own = ++round;
  clearTimeout(timer);
  const answer = session.person && (await readInbox().catch(() => null));
  if (own !== round) return;

  inbox.isStale = Boolean(session.person && !answer);
  if (!inbox.isStale) inbox.latest = answer;
  inbox.count = inbox.latest?.cards.length ?? 0;
  if (session.person) timer = setTimeout(watchInbox, POLL_MS);
  changes.dispatchEvent(new Event("change"));
}

/**
 * @param {() => void} listener
 * @param {AbortSignal} [signal]
 */
export const onInbox = (listener, signal) => changes.addEventListener("change", listener, { signal });

/**
 * Runs `work` after each poll that is answered, unless it is still at the one before.
 * @param {(latest: Inbox) => Promise<unknown>} work
 * @param {AbortSignal} signal
 */
export function afterEachPoll(work, signal) {
  let isBusy = false;
  onInbox(() => {
    if (isBusy || inbox.isStale || !inbox.latest) return;
    isBusy = true;
    work(inbox.latest).finally(() => (isBusy = false));
  }, signal);
}

// A browser slows the timers of a tab that is out of sight.
document.addEventListener("visibilitychange", () => document.hidden || watchInbox());
