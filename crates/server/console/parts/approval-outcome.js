// What people have said of a call, and what has come of it.

import { phaseOf } from "../lib/deciding.js";
import { h, joined } from "../lib/dom.js";
import { sentence, t } from "../lib/i18n.js";
import { CODES, STATUSES, toneOf, wording } from "../lib/terms.js";
import { icon } from "./icons.js";
import { ago } from "./layout.js";
import { name, prose } from "./values.js";

/** @import { Item, Word } from "../lib/approval-types.js" */
/** @import { Text } from "../lib/i18n.js" */
/** @import { Tone } from "../lib/terms.js" */
/** @import { IconName } from "./icons.js" */

/** @type {Record<string, [Text, Tone, IconName]>} */
const VERDICTS = {
  approved: ["{person} approved", "good", "check"],
  rejected: ["{person} rejected it", "warn", "cross"],
  corrected: ["{person} corrected the arguments", "info", "dot"],
  cancelled: ["{person} withdrew it", "warn", "cross"],
  took_effect: ["{person} found that it took effect", "good", "check"],
  no_effect: ["{person} found that it had no effect", "warn", "cross"],
};

/** @param {Word} decision */
function decisionLine({ verdict, by, at, reason, lapsed, grant, channel, relayed_by }) {
  const [text, tone, symbol] = VERDICTS[verdict];
  const parts = [
    h(lapsed ? "s" : "span", sentence(text, { person: name(by) })),
    lapsed && t("lapsed, since the call has changed"),
    grant && t("by a grant"),
    channel && sentence("in {channel}", { channel: name(channel) }),
    relayed_by && sentence("passed on by {agent}", { agent: name(relayed_by) }),
    ago(at),
    reason && h("bdi", reason),
  ];
  return h(`p.${lapsed ? "plain" : tone}`, icon(lapsed ? "clock" : symbol), h("span", joined(parts, " · ")));
}

/** @param {Item} item */
export const decisionList = ({ decisions }) => decisions.map(decisionLine);

/** @param {Item} item */
export function outcome(item) {
  const waiting = item.may.decide ? t("Waiting for you to decide.") : t("Waiting for somebody else to decide.");
  const text = {
    held: waiting,
    doubt: [h("strong", wording(CODES, "OUTCOME_UNKNOWN")), " ", waiting],
    running: t("Approved, and running."),
    ended: item.error
      ? [h("strong", wording(CODES, item.error.code)), " ", prose(item.error.message)]
      : t("The call succeeded."),
  }[phaseOf(item)];
  return h(`p.outcome.${toneOf(STATUSES, item.status)}`, text);
}
