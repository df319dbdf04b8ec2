// How well agents are reaching their systems, and what to fix first.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { href } from "../lib/router.js";
import { periodOf, periodPicker, refreshButton, segments } from "../parts/controls.js";
import { findingsPanel } from "../parts/findings.js";
import { fold, pageHead, panel } from "../parts/layout.js";
import { bottleneckLink, countedCalls, health, scoreCell } from "../parts/score.js";
import { empty } from "../parts/states.js";
import { rowLink, table } from "../parts/table.js";
import { trafficCharts } from "../parts/traffic.js";

/** @import { Row, Score, Series } from "../lib/types.js" */

const SHOWN = 10;

/** @type {import("../lib/terms.js").Terms} */
const GROUPINGS = { tool: ["Tools"], receptor: ["Receptors"], scene: ["Scenes"] };

/**
 * @param {Score} score
 * @param {string} asked
 * @param {string} period
 */
function breakdown(score, asked, period) {
  const by = asked === "receptor" || asked === "scene" ? asked : "tool";
  const rows = { tool: score.tools, receptor: score.receptors, scene: score.scenes }[by];
  /** @type {import("../parts/table.js").Column<Row>[]} */
  const columns = [
    {
      label: t("Name"),
      style: "main",
      cell: ({ name, bottleneck }) => [
        rowLink(by === "tool" ? href("tools", name, { period }) : countedCalls({ [by]: name, period }), name),
        bottleneck && h("small", bottleneckLink(bottleneck, { [by]: name, period })),
      ],
    },
    { label: t("Calls"), style: "figure", cell: (row) => number(row.calls) },
    { label: t("Score"), style: "figure", cell: (row) => scoreCell(row.reach_score) },
  ];
  const rest = rows.slice(SHOWN);
  const content = rows.length
    ? [
        table(columns, rows.slice(0, SHOWN)),
        rest.length > 0 && fold(t("{n} more", { n: rest.length }), () => table(columns, rest)),
      ]
    : empty("overview", t("Nothing in this period"));
  return panel(t("Weakest first"), content, segments(t("Group by"), "by", GROUPINGS, by));
}

/** @type {import("../lib/router.js").Page} */
export async function overviewPage({ query }) {
  const period = periodOf(query);
  const findings = findingsPanel(period);
  /** @type {{ score: Score, series: Series }} */
  const { score, series } = await get("overview", { period });
  const advice = h("a", { href: href("playground") }, t("Try a call in the playground"));
  return [
    pageHead(t("Overview"), { actions: [periodPicker(period), refreshButton()] }),
    series.points.some((point) => point.calls)
      ? [health(score, series, { period }), trafficCharts(series)]
      : h("div.panel", empty("overview", t("No calls in this period"), advice)),
    h("div.halves.ragged", findings, breakdown(score, query.by, period)),
  ];
}
