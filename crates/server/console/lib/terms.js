// What the gateway's names mean to a reader. A name that is not listed is shown as it is.

import { t } from "./i18n.js";

/** @import { Text } from "./i18n.js" */
/** @typedef {"good" | "bad" | "warn" | "info" | "doubt" | "plain"} Tone */
/** @typedef {Record<string, [Text, Tone?]>} Terms */

/** @type {Terms} */
export const STATUSES = {
  success: ["Succeeded", "good"],
  failed: ["Failed", "bad"],
  unknown: ["In doubt", "doubt"],
  denied: ["Denied", "warn"],
  needs_input: ["Needs input", "warn"],
  pending: ["Pending", "info"],
};

/** @type {Terms} A step of a plan can come to more than its status says. */
export const OUTCOMES = { ...STATUSES, skipped: ["Skipped"], undone: ["Undone", "warn"] };

/**
 * The name among `OUTCOMES` for a call or a step.
 * @param {string} status
 * @param {string | undefined} code
 * @param {boolean} [isUndone]
 */
export function outcomeOf(status, code, isUndone) {
  if (isUndone) return "undone";
  return code === "SKIPPED" ? "skipped" : status;
}

/** @type {Terms} */
export const LEVELS = {
  read: ["Reads"],
  execute: ["Runs at once", "info"],
  "require-confirm": ["Needs approval", "warn"],
};

/** @type {Terms} */
export const STAGES = {
  shadow: ["Shadow", "info"],
  users: ["Named users", "info"],
  percent: ["A share of users", "info"],
  everyone: ["Everyone", "good"],
  rolled_back: ["Rolled back", "bad"],
};

/** @type {Terms} */
export const PERIODS = { "1h": ["1 hour"], "24h": ["24 hours"], "7d": ["7 days"], "30d": ["30 days"] };

/** @type {Terms} */
export const CODES = {
  ACCOUNT_NOT_CONNECTED: ["The user's account is not connected"],
  BUDGET_EXCEEDED: ["Over budget"],
  CANCELLED: ["Cancelled"],
  CIRCUIT_OPEN: ["The breaker is open"],
  DISABLED: ["Paused by an operator"],
  EXPIRED: ["The approval lapsed"],
  FORBIDDEN: ["Forbidden by policy"],
  HANDOFF_LIMIT: ["Too many hand-offs"],
  IDEMPOTENCY_CONFLICT: ["Conflicts with an earlier write"],
  INTERNAL: ["A fault in the gateway"],
  ALREADY_DONE: ["Done before, so the agent was asked"],
  INVALID_ARGUMENTS: ["Missing or wrong arguments"],
  IRRELEVANT_CHOICE: ["The tool does not fit the request"],
  LOOP_DETECTED: ["The agent is in a loop"],
  OUTCOME_UNKNOWN: ["The outcome is unknown"],
  OVERLOADED: ["Too many calls at once"],
  RATE_LIMITED: ["Over the rate limit"],
  REFERENCE_NOT_FOUND: ["An earlier step lacks a value"],
  REJECTED: ["Rejected by a person"],
  SKIPPED: ["Skipped"],
  STEP_FAILED: ["A step of the plan failed"],
  STORE_UNAVAILABLE: ["The store is unavailable"],
  TIMEOUT: ["The upstream timed out"],
  TOO_LARGE: ["The reply is too large"],
  TOOL_NOT_AVAILABLE: ["No such tool for this caller"],
  UNREACHABLE: ["The upstream is unreachable"],
  UPSTREAM_AUTH: ["The credential is missing or refused"],
  UPSTREAM_ERROR: ["The upstream failed"],
  UPSTREAM_REJECTED: ["The upstream refused the request"],
};

/**
 * @param {Terms} terms
 * @param {string} name
 */
export const wording = (terms, name) => (Object.hasOwn(terms, name) ? t(terms[name][0]) : name);

/**
 * @param {Terms} terms
 * @param {string} name
 * @returns {Tone}
 */
export const toneOf = (terms, name) => terms[name]?.[1] ?? "plain";

/**
 * @param {number | null | undefined} rate
 * @returns {Tone}
 */
export function toneOfRate(rate) {
  if (rate == null) return "plain";
  if (rate >= 0.9) return "good";
  return rate >= 0.7 ? "warn" : "bad";
}
