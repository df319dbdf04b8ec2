// The columns of a list of calls.

import { h, joined } from "../lib/dom.js";
import { clock, duration } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { hasMembers } from "../lib/json.js";
import { href } from "../lib/router.js";
import { CODES, OUTCOMES, outcomeOf, wording } from "../lib/terms.js";
import { termBadge } from "./layout.js";
import { rowLink } from "./table.js";

/** @import { Call, PlanStep } from "../lib/types.js" */

const GLIMPSE = 160;

/** @param {unknown} given The start of the arguments, which tells the calls of one tool apart. */
function glimpse(given) {
  const members = hasMembers(given) ? Object.entries(given) : [];
  const text = members.map(([key, value]) => `${key}: ${JSON.stringify(value)}`).join(", ");
  return text && h("bdi.given", text.length > GLIMPSE ? `${text.slice(0, GLIMPSE)}…` : text);
}

/**
 * @param {Call} call
 * @param {PlanStep[]} plan Only a plan's record says which of its steps were undone.
 */
export function outcomeBadge({ call_id, status, error }, plan) {
  const isUndone = plan.some((step) => step.call_id === call_id && step.undone);
  return termBadge(OUTCOMES, outcomeOf(status, error?.code, isUndone));
}

/**
 * @param {Call} call
 * @param {PlanStep[]} plan
 */
function remarks({ call_id, error, event, step, lookup_for, degraded, version, arguments: given }, plan) {
  const isUndo = plan.some(({ undo }) => undo?.call_id === call_id);
  const all = [
    error && error.code !== "SKIPPED" && wording(CODES, error.code),
    event === "held" && t("Waiting for approval"),
    event === "replayed" && t("Replayed"),
    degraded && t("Degraded"),
    step && t(isUndo ? "Undoes the step {step}" : "Step {step} of a plan", { step }),
    lookup_for && t("Lookup"),
    version,
    glimpse(given),
  ];
  return h("small.clamp", joined(all, " · "));
}

/** @param {string} at */
function when(at) {
  const isToday = new Date(at).toDateString() === new Date().toDateString();
  return h("time.muted", { datetime: at, title: clock(at, "full") }, clock(at, isToday ? "second" : "dayAndMinute"));
}

/**
 * @param {PlanStep[]} plan The plan that some of the calls belong to.
 * @returns {import("./table.js").Column<Call>[]}
 */
export const callColumns = (plan = []) => [
  { label: t("Status"), cell: (call) => outcomeBadge(call, plan) },
  {
    label: t("Tool"),
    style: "main",
    cell: (call) => [rowLink(href("calls", call.call_id), call.tool), remarks(call, plan)],
  },
  { label: t("Caller"), style: "wide short", cell: (call) => call.caller },
  { label: t("User"), style: "wide short", cell: (call) => call.user },
  { label: t("Took"), style: "wide figure", cell: (call) => duration(call.cost_ms) },
  { label: t("Time"), style: "figure", cell: (call) => when(call.received_at ?? call.at) },
];
