// Every tool, with its health. There may be thousands, so rows are drawn a batch at a time.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { href, hrefWith } from "../lib/router.js";
import { LEVELS } from "../lib/terms.js";
import { optionsOf, periodOf, periodPicker, searchBox, select } from "../parts/controls.js";
import { pageHead, termBadge } from "../parts/layout.js";
import { plainText } from "../parts/markdown.js";
import { scoreCell } from "../parts/score.js";
import { empty } from "../parts/states.js";
import { rowLink, table } from "../parts/table.js";
import { stateBadges } from "../parts/tool-state.js";
import { prose } from "../parts/values.js";

/** @import { ToolRow } from "../lib/types.js" */

const BATCH = 100;

/** @type {import("../lib/terms.js").Terms} */
const ORDERS = { calls: ["Busiest first"], score: ["Weakest first"], name: ["By name"] };

/** @type {Record<string, (a: ToolRow, b: ToolRow) => number>} */
const COMPARISONS = {
  calls: (a, b) => b.calls - a.calls,
  score: (a, b) => (a.reach_score ?? 2) - (b.reach_score ?? 2),
  name: (a, b) => a.name.localeCompare(b.name),
};

/**
 * @param {string} period
 * @returns {import("../parts/table.js").Column<ToolRow>[]}
 */
const columns = (period) => [
  {
    label: t("Tool"),
    style: "main",
    cell: (tool) => [
      h("div.row", rowLink(href("tools", tool.name, { period }), tool.name), stateBadges(tool)),
      h("small.clamp", plainText(tool.description ?? "")),
    ],
  },
  { label: t("Level"), style: "wide", cell: (tool) => termBadge(LEVELS, tool.level) },
  { label: t("Calls"), style: "figure", cell: (tool) => number(tool.calls) },
  { label: t("Errors"), style: "wide figure", cell: (tool) => number(tool.errors) },
  { label: "p95", style: "wide figure", cell: (tool) => duration(tool.p95_ms) },
  { label: t("Score"), style: "figure", cell: (tool) => scoreCell(tool.reach_score) },
];

/** @type {import("../lib/router.js").Page} */
export async function toolsPage({ query }, _leaving, place) {
  const period = periodOf(query);
  /** @type {{ tools: ToolRow[] }} */
  const { tools } = await get("tools", { period });
  const box = searchBox(t("Filter by name or description"), { value: query.q, oninput: narrow });
  const order = select({ "aria-label": t("Order"), onchange: narrow }, optionsOf(ORDERS), query.order);
  const [list, count, picker] = [
    h("div.panel.flush"),
    h("span", { role: "status" }),
    h("div.picker", periodPicker(period)),
  ];
  const more = h("button.button.more", { onclick: () => draw(shown + BATCH) }, t("Show more"));
  let shown = BATCH;

  /** @param {number} limit */
  function draw(limit) {
    shown = limit;
    const words = box.value.toLowerCase().split(/\s+/);
    const matching = tools
      .filter(({ name, description }) =>
        words.every((word) => `${name} ${description ?? ""}`.toLowerCase().includes(word)),
      )
      .sort(COMPARISONS[order.value]);
    const nothing = tools.length
      ? empty("search", t("No tool matches"))
      : empty("tools", t("No tools yet"), prose(t("Connect a system with `reach init`.")));
    fill(list, matching.length ? table(columns(period), matching.slice(0, shown)) : nothing);
    fill(count, t("{n} of {total}", { n: number(matching.length), total: number(tools.length) }));
    more.hidden = matching.length <= shown;
  }

  /** The address follows without a redraw, which would fetch every tool again at each key. */
  function narrow() {
    history.replaceState(history.state, "", hrefWith({ q: box.value, order: order.value }));
    fill(picker, periodPicker(period));
    draw(BATCH);
  }

  draw(Math.max(BATCH, place?.rows ?? 0));
  return [
    pageHead(t("Tools"), { note: count, actions: picker }),
    h("div.toolbar", h("div", { role: "search" }, box), order),
    list,
    more,
  ];
}
