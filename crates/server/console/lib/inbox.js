// Keeps the inbox fresh on every page, for the badge and for the list.

import { get } from "./api.js";
import { session } from "./session.js";

/** @import { Inbox } from "./types.js" */

const POLL_MS = 2000;

/** `count` is of the calls that this person can decide now. */
export const inbox = { latest: /** @type {Inbox | null} */ (null), count: 0, isStale: false };

const changes = new EventTarget();
let [round, timer] = [0, 0];

/** Asks now, and from then on. An answer that is still on its way is dropped, as it may predate a decision. */
export async function watchInbox() {
  const own = ++round;
  clearTimeout(timer);
  /** @type {Inbox | null} */
  const answer = session.person && (await get("inbox").catch(() => null));
  if (own !== round) return;

  inbox.isStale = Boolean(session.person && !answer);
  if (!inbox.isStale) inbox.latest = answer;
  inbox.count = inbox.latest ? itemsOf(inbox.latest).filter((item) => item.may_decide).length : 0;
  if (session.person) timer = setTimeout(watchInbox, POLL_MS);
  changes.dispatchEvent(new Event("change"));
}

/** @param {Inbox} answer */
export const itemsOf = (answer) => [...answer.in_doubt, ...answer.held];

/**
 * @param {() => void} listener
 * @param {AbortSignal} [signal]
 */
export const onInbox = (listener, signal) => changes.addEventListener("change", listener, { signal });

// A browser slows the timers of a tab that is out of sight.
document.addEventListener("visibilitychange", () => document.hidden || watchInbox());
