// ReachScore, what it is made of, and the figures beside it.

import { h, svg } from "../lib/dom.js";
import { duration, number, percent, points } from "../lib/format.js";
import { sentence, t } from "../lib/i18n.js";
import { href } from "../lib/router.js";
import { CODES, toneOfRate, wording } from "../lib/terms.js";
import { panel } from "./layout.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Query } from "../lib/router.js" */
/** @import { Bottleneck, Row, Series, Weights } from "../lib/types.js" */

/** @param {Query} filter The address of just those calls that a figure counts. */
export const countedCalls = (filter) => href("calls", "", { ...filter, counted: "true" });

/**
 * @param {number | undefined} share
 * @param {import("../lib/terms.js").Tone} tone
 */
export function meter(share, tone = toneOfRate(share)) {
  const bar = h("i");
  bar.style.width = `${(share ?? 0) * 100}%`;
  return h(`span.meter.${tone}`, bar);
}

/** @param {number | undefined} score */
export const scoreCell = (score) => h("span.score", score != null && meter(score), points(score));

/** @param {number | undefined} score */
function ring(score) {
  const circle = { cx: 50, cy: 50, r: 44, pathLength: 1 };
  const arc = !!score && svg("circle.arc", { ...circle, "stroke-dasharray": `${score} 1` });
  const picture = svg("svg", { viewBox: "0 0 100 100", "aria-hidden": "true" }, svg("circle", circle), arc);
  return h(`div.ring.${toneOfRate(score)}`, picture, h("strong", points(score)));
}

/**
 * @param {Bottleneck} bottleneck
 * @param {Query} filter Narrows the calls that it leads to.
 */
export function bottleneckLink({ kind, cause, count }, filter) {
  if (kind === "coverage") return sentence("{tool} is not connected", { tool: h("code", cause) });
  return h("a", { href: countedCalls({ ...filter, code: cause }) }, `${wording(CODES, cause)} × ${number(count)}`);
}

/**
 * @param {Row & { weights?: Weights }} score
 * @param {Query} filter
 */
function scorePanel({ reach_score, connect_rate, success_rate, coverage, bottleneck, weights }, filter) {
  /** @type {(label: string, rate?: number, weight?: number) => Child} */
  const part = (label, rate, weight) =>
    h(
      "div.part",
      h("span", label, weight != null && h("small", ` × ${number(weight)}`)),
      h("strong", percent(rate)),
      meter(rate),
    );
  const parts = [
    part(t("Connect rate"), connect_rate, weights?.connect),
    part(t("Success rate"), success_rate, weights?.success),
    part(t("Coverage"), coverage, weights?.coverage),
  ];
  const worst =
    bottleneck && h("p.muted", sentence("Bottleneck: {cause}", { cause: bottleneckLink(bottleneck, filter) }));
  return panel("ReachScore", h("div.reach", ring(reach_score), h("div.parts", parts)), worst);
}

/**
 * @param {Row & { weights?: Weights }} score
 * @param {Series} series
 * @param {Query} filter
 */
export function health(score, series, filter) {
  const [calls, errors, refused] = /** @type {const} */ (["calls", "errors", "refused"]).map((key) =>
    series.points.reduce((sum, point) => sum + point[key], 0),
  );
  /** @type {(label: string, value: string, note: string, more?: Query) => Child} */
  const tile = (label, value, note, more) =>
    h(
      more ? "a.tile" : "div.tile",
      { href: more && countedCalls({ ...filter, ...more }) },
      h("span", label),
      h("strong", value),
      h("small", note),
    );
  const share = (/** @type {number} */ count) => t("{share} of calls", { share: percent(calls && count / calls) });
  const tiles = [
    tile(t("Calls"), number(calls), t("in this period"), {}),
    tile(t("Errors"), number(errors), share(errors), { status: "errors" }),
    tile(t("Refused"), number(refused), share(refused), { status: "refused" }),
    tile(t("95th percentile"), duration(series.p95_ms), t("median {time}", { time: duration(series.p50_ms) })),
  ];
  return h("div.halves", scorePanel(score, filter), h("div.tiles", tiles));
}
