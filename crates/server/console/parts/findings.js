// The to-do list that the gateway makes of its record.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { language, t } from "../lib/i18n.js";
import { translated } from "../lib/phrases.js";
import { href } from "../lib/router.js";
import { fold, panel, termBadge } from "./layout.js";
import { empty, later } from "./states.js";
import { codeBlock, prose } from "./values.js";

/** @import { Finding } from "../lib/types.js" */

const SHOWN = 5;
const EXAMPLES = 3;

/** Chinese evidence may end in a sentence of the record, which is in English. */
const QUOTED_PROBLEM = /(?<=最近一次：).+/s;

/** @type {import("../lib/terms.js").Terms} */
const SEVERITIES = { high: ["High", "bad"], medium: ["Medium", "warn"], low: ["Low"] };

/** @param {Finding} finding */
function entry({ severity, tool, title, evidence, fix, snippet, calls }) {
  const examples = calls
    .slice(0, EXAMPLES)
    .map((id, index) => h("a", { href: href("calls", id) }, t("Example {n}", { n: index + 1 })));
  return h(
    "article.finding",
    termBadge(SEVERITIES, severity),
    h(
      "div",
      h("h3", prose(title)),
      h("p.muted", prose(evidence.replace(QUOTED_PROBLEM, translated))),
      h("p", prose(fix)),
      snippet && fold(t("Suggested settings"), () => codeBlock(snippet)),
      h("p.links", examples, tool && h("a", { href: href("tools", tool) }, t("Open the tool"))),
    ),
  );
}

/** @param {string} period */
export function findingsPanel(period) {
  const list = later(async () => {
    /** @type {{ findings: Finding[] }} */
    const { findings } = await get("findings", { period, lang: language });
    if (!findings.length) return empty("check", t("Nothing to fix"), t("No problem stands out in this period."));
    const rest = findings.slice(SHOWN);
    return [
      findings.slice(0, SHOWN).map(entry),
      rest.length > 0 && fold(t("{n} more", { n: rest.length }), () => rest.map(entry)),
    ];
  });
  return panel(t("Findings"), list);
}
