// Where the values in a call's arguments came from.

import { h } from "../lib/dom.js";
import { sentence, t } from "../lib/i18n.js";
import { banner, fold } from "./layout.js";
import { name } from "./values.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Provenance, Sighting } from "../lib/types.js" */

/** @param {Provenance} traced */
export const isSuspect = ({ origin }) => origin === "unknown" || origin === "sensitive";

/** @param {Sighting} seen */
function place({ tool, field, in_text }) {
  const parts = { tool: h("code", tool), field: h("code", field) };
  if (in_text) {
    return field
      ? sentence("the free text of {field} in a result of {tool}", parts)
      : sentence("the free text of a result of {tool}", parts);
  }
  return field ? sentence("{field} in a result of {tool}", parts) : sentence("a result of {tool}", parts);
}

/**
 * @param {Provenance} traced
 * @returns {Child}
 */
function telling({ argument, value, origin, seen }) {
  const parts = { value: name(value), argument: h("code", argument), place: seen && place(seen) };
  switch (origin) {
    case "user":
      return sentence("{value} in {argument} is from the user's own words.", parts);
    case "result":
      return sentence("{value} in {argument} is from {place}.", parts);
    case "approval":
      return sentence("{value} in {argument} was approved earlier in this session.", parts);
    case "settings":
      return sentence("{value} in {argument} is written in the saved plan.", parts);
    case "sensitive":
      return seen
        ? sentence("A value in {argument} is from a sensitive field in {place}.", parts)
        : t("The arguments may hold a sensitive value, and there is too much to check.");
    default:
      return seen
        ? sentence("{value} in {argument} has no known origin. It first appeared in {place}.", parts)
        : sentence("{value} in {argument} has no known origin.", parts);
  }
}

/** @param {Provenance[]} origins */
export const originList = (origins) =>
  h(
    "ul.list",
    origins.map((traced) => h("li", telling(traced))),
  );

/**
 * The suspect values stand out, since they are why a person is asked. The others are folded.
 * @param {Provenance[]} origins
 */
export function originReport(origins = []) {
  const suspect = origins.filter(isSuspect);
  const known = origins.filter((traced) => !isSuspect(traced));
  return [
    suspect.length > 0 && banner("warn", "alert", h("strong", t("Check these values")), originList(suspect)),
    known.length > 0 && fold(t("Where the values came from"), () => originList(known)),
  ];
}
