// Approving a call, and with it later ones of its kind.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { sentence, t } from "../lib/i18n.js";
import { asker } from "./approval-details.js";
import { field, select } from "./controls.js";
import { ask } from "./dialog.js";
import { isSuspect } from "./origins.js";
import { literal, name } from "./values.js";

/** @import { Item } from "../lib/approval-types.js" */

const [MINUTE, HOUR, DAY] = [60, 3600, 86_400];
const TIMES = [15 * MINUTE, HOUR, 8 * HOUR, DAY, 7 * DAY];
const UNITS = Object.entries({ day: DAY, hour: HOUR, minute: MINUTE });

/** @param {number} seconds As the gateway reads it, and as a person does. */
function timeOption(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds % size === 0) ?? ["second", 1];
  return [`${seconds / size}${unit[0]}`, number(seconds / size, { style: "unit", unit, unitDisplay: "long" })];
}

/** @param {number} longest In seconds. */
function timeMenu(longest) {
  const options = [...TIMES.filter((time) => time < longest), longest].map(timeOption);
  return select({}, options, timeOption(Math.min(HOUR, longest))[0]);
}

/**
 * A box for each argument. One with a suspect value starts ticked, since only so can it be granted.
 * @param {Item} item
 */
function sameBoxes({ approval, parameters }) {
  const given = new Map(Object.entries(approval?.arguments ?? {}));
  const suspects = approval?.origins?.filter(isSuspect).map(({ argument }) => argument.split(".")[0]);
  return Object.keys(parameters).map((key) => {
    const box = h("input", { type: "checkbox", value: key, checked: suspects?.includes(key) });
    const value = given.has(key) ? literal(given.get(key)) : h("span.muted", t("not given"));
    return { box, label: h("label.tick", box, h("span", h("code", key), " ", value)) };
  });
}

/**
 * @param {Item} item
 * @param {(answer: object) => Promise<unknown>} approve
 */
export function askForGrant(item, approve) {
  const time = timeMenu(item.may.grant ?? 0);
  const inSession = h("input", { type: "checkbox", checked: item.has_session });
  const boxes = sameBoxes(item);
  const scope = { tool: name(item.tool), asker: asker(item) };
  ask({
    title: t("Approve, and grant calls like it"),
    content: [
      h("p", item.approval?.summary),
      h("p.muted", sentence("Later calls of {tool} by {asker} will be approved in your name.", scope)),
      field(t("For how long"), time),
      item.has_session && h("label.tick", inSession, t("Only in this session")),
      boxes.length > 0 &&
        h(
          "fieldset.same",
          h("legend", t("Only with the same value of")),
          boxes.map(({ label }) => label),
          h("small", t("An argument that is not ticked may have any value.")),
        ),
    ],
    action: t("Approve and grant"),
    work() {
      const same = boxes.filter(({ box }) => box.checked).map(({ box }) => box.value);
      return approve({ grant: { session: inSession.checked, for: time.value, same } });
    },
  });
}
