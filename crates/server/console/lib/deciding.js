// Where a call in the inbox stands, and how a person's word on it is sent.

import { get, path, post } from "./api.js";

/** @import { Item, Verb } from "./approval-types.js" */

/** @param {Item} item */
export function phaseOf({ status, answered, approval }) {
  if (status === "unknown" && !answered) return "doubt";
  if (status !== "pending") return "ended";
  return approval ? "held" : "running";
}

/** @param {Item} item What is or was asked of people. */
export const askedOf = (item) => item.approval ?? item.past_approval;

/** @param {Item} item */
export const mayApprove = (item) => Boolean(item.approval && item.may.decide && !item.paused);

/**
 * Sends a word on the call as it was `shown`, and tells how the call stands afterwards.
 * @param {Item} shown
 * @param {Verb} verb
 * @param {object} answer
 * @returns {Promise<{ item: Item, notCounted?: string }>}
 */
export async function sendDecision(shown, verb, answer) {
  const edition = verb === "approve" ? shown.approval?.edition : undefined;
  const result = await post(path`calls/${shown.call_id}/${verb}`, { ...answer, edition });
  // A result does not say who has decided, or what this person may do next.
  const bare = { ...shown, approval: undefined, past_approval: askedOf(shown), ...result, may: {} };
  const item = await get(path`inbox/${shown.call_id}`).catch(() => bare);
  return { item, notCounted: result.not_counted };
}
