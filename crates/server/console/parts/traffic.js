// The charts of calls and of latency.

import { h, svg } from "../lib/dom.js";
import { compact, duration, number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { chart, legend } from "./chart.js";
import { panel } from "./layout.js";

/** @import { Measure, Scale } from "./chart.js" */
/** @import { Point, Series } from "../lib/types.js" */

/** @param {Series} series */
function callsChart(series) {
  /** @type {{ label: string, style: string, count: (point: Point) => number }[]} From the bottom up. */
  const layers = [
    { label: t("Errors"), style: "errors", count: (point) => point.errors },
    { label: t("Refused"), style: "refused", count: (point) => point.refused },
    { label: t("Other calls"), style: "served", count: (point) => point.calls - point.errors - point.refused },
  ];
  /** @type {Measure[]} */
  const measures = layers.map((layer) => ({ ...layer, text: (point) => number(layer.count(point)) }));

  /** @param {Scale} scale */
  const marks = ({ x, y, slot }) =>
    series.points.map((point, index) => {
      const width = Math.min(slot * 0.7, 22);
      let top = y(0);
      return layers.map(({ style, count }) => {
        // One error among thousands of calls must still show.
        const height = count(point) > 0 ? Math.max(y(0) - y(count(point)), 1.5) : 0;
        top -= height;
        return height > 0 && svg(`rect.${style}`, { x: x(index) - width / 2, y: top, width, height, rx: 1 });
      });
    });
  const most = Math.max(...series.points.map((point) => point.calls));
  const label = t("Calls over time. The arrow keys read each point.");
  return panel(t("Calls"), chart({ label, series, measures, most, tick: compact, marks }), legend(measures));
}

/** @param {Series} series */
function latencyChart(series) {
  const lines = /** @type {const} */ ([
    { label: t("Median"), style: "median", key: "p50_ms" },
    { label: t("95th percentile"), style: "slowest", key: "p95_ms" },
  ]);
  /** @type {Measure[]} */
  const measures = lines.map((line) => ({ ...line, text: (point) => duration(point[line.key]) }));

  /** @param {Scale} scale */
  const marks = ({ x, y }) =>
    lines.map(({ style, key }) => {
      const values = series.points.map((point) => point[key]);
      // A time without calls is a gap, and a point between two gaps is a dot.
      const steps = values.map((ms, at) =>
        ms == null ? "" : `${values[at - 1] == null ? "M" : "L"}${x(at)} ${y(ms)}`,
      );
      const dots = values.map(
        (ms, at) =>
          ms != null &&
          (values[at - 1] ?? values[at + 1]) == null &&
          svg(`circle.${style}`, { cx: x(at), cy: y(ms), r: 3 }),
      );
      return [svg(`path.${style}`, { d: steps.join("") }), dots];
    });
  const most = Math.max(...series.points.map((point) => point.p95_ms ?? 0));
  const label = t("Latency over time. The arrow keys read each point.");
  return panel(t("Latency"), chart({ label, series, measures, most, tick: duration, marks }), legend(measures));
}

/** @param {Series} series */
export const trafficCharts = (series) => h("div.halves", callsChart(series), latencyChart(series));
