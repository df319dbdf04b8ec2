// One tool: its health, its contract, its rollout and its pause.

import { get, hasStatus, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { lastList } from "../lib/places.js";
import { href } from "../lib/router.js";
import { CODES, LEVELS, wording } from "../lib/terms.js";
import { contractPanel, settingsPanel } from "../parts/contract.js";
import { periodOf, periodPicker } from "../parts/controls.js";
import { pageHead, panel, termBadge } from "../parts/layout.js";
import { rolloutPanel } from "../parts/rollout.js";
import { countedCalls, health, meter } from "../parts/score.js";
import { empty } from "../parts/states.js";
import { pauseButton, stateBadges, stateBanners } from "../parts/tool-state.js";
import { trafficCharts } from "../parts/traffic.js";

/** @import { Tool } from "../lib/types.js" */

/**
 * @param {Tool} tool
 * @param {string} period
 */
function causesPanel({ name, errors_by_code }, period) {
  const most = Math.max(...errors_by_code.map(({ count }) => count));
  const causes = errors_by_code.map(({ code, count }) =>
    h(
      "div.part",
      h("a", { href: countedCalls({ tool: name, code, period }) }, wording(CODES, code)),
      h("strong", number(count)),
      meter(count / most, "bad"),
    ),
  );
  return causes.length > 0 && panel(t("Why calls did not succeed"), h("div.parts", causes));
}

/** @type {import("../lib/router.js").Page} */
export async function toolPage({ id, query }) {
  const period = periodOf(query);
  /** @type {[string, string]} */
  const back = [lastList("tools"), t("Tools")];
  /** @type {Tool | null} */
  const tool = await get(path`tools/${id}`, { period }).catch((error) =>
    hasStatus(error, 404) ? null : Promise.reject(error),
  );
  if (!tool) {
    // Agents also ask for tools that do not exist, and those calls are in the record.
    const calls = h("a", { href: href("calls", "", { tool: id }) }, t("Calls that asked for it"));
    return [pageHead(id, { back }), empty("search", t("There is no such tool"), calls)];
  }

  const note = h("div.row", termBadge(LEVELS, tool.level), stateBadges(tool));
  const tryIt = h("a.button", { href: href("playground", "", { tool: tool.name }) }, t("Try it"));
  return [
    pageHead(tool.name, { back, note, actions: [periodPicker(period), tryIt, pauseButton(tool)] }),
    stateBanners(tool),
    tool.series.points.some((point) => point.calls)
      ? [health(tool.score, tool.series, { tool: tool.name, period }), trafficCharts(tool.series)]
      : h("div.panel", empty("overview", t("No calls in this period"))),
    h(
      "div.split",
      contractPanel(tool),
      h("div.stack", rolloutPanel(tool), causesPanel(tool, period), settingsPanel(tool)),
    ),
  ];
}
