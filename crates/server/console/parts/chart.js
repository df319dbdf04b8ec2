// The frame of a chart over time: axes, and a read-out that follows the pointer or the arrow keys.

import { fill, h, svg } from "../lib/dom.js";
import { clock } from "../lib/format.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Point, Series } from "../lib/types.js" */
/** @typedef {{ x: (index: number) => number, y: (value: number) => number, slot: number }} Scale */
/** @typedef {{ label: string, style: string, text: (point: Point) => string }} Measure */

const HEIGHT = 168;
const MARGIN = { top: 8, bottom: 24, left: 56 };
const LABEL_WIDTH = 84;

/**
 * Three to five round values, from zero to at least `most`.
 * @param {number} most
 */
function ticksTo(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most / 4, 1)));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit * 4 >= most) ?? 10);
  return Array.from({ length: Math.max(Math.ceil(most / step), 2) + 1 }, (_, index) => index * step);
}

/**
 * @param {Series} series
 * @param {Scale} scale
 */
function timeLabels({ points, step_seconds }, { x, slot }) {
  const perDay = 86_400 / step_seconds;
  const isLong = points.length > 2 * perDay;
  const multiple = isLong ? Math.ceil(perDay) : 1;
  const every = Math.ceil(LABEL_WIDTH / slot / multiple) * multiple;
  return points.map(({ at }, index) => {
    const hasRoom = x(points.length - 0.5) - x(index) > LABEL_WIDTH / 4;
    const label = () => clock(at, isLong ? "day" : "minute");
    return (
      index % every === 0 && hasRoom && svg("text", { x: x(index), y: HEIGHT - 5, "text-anchor": "middle" }, label())
    );
  });
}

/** @param {Measure} measure */
const swatch = ({ label, style }) => h("span.swatch", h(`i.${style}`), label);

/** @param {Measure[]} measures */
export const legend = (measures) => h("div.legend", measures.map(swatch));

/**
 * @param {{ label: string, series: Series, measures: Measure[], most: number, tick: (value: number) => string,
 *   marks: (scale: Scale) => Child }} plan
 */
export function chart({ label, series, measures, most, tick, marks }) {
  const { points } = series;
  const ticks = ticksTo(most);
  const picture = svg("svg", { height: HEIGHT, "aria-hidden": "true" });
  const cursor = svg("rect.cursor", { y: MARGIN.top, height: HEIGHT - MARGIN.top - MARGIN.bottom });
  const readout = h("div.readout", { "aria-live": "polite" });
  let chosen = points.length - 1;
  /** @type {Scale} */
  const scale = {
    slot: 1,
    x: (index) => MARGIN.left + (index + 0.5) * scale.slot,
    y: (value) => HEIGHT - MARGIN.bottom - (value / ticks[ticks.length - 1]) * (HEIGHT - MARGIN.top - MARGIN.bottom),
  };

  /** @param {number} width It is drawn at its real size, so that its text is never stretched. */
  function draw(width) {
    if (width <= MARGIN.left) return;
    scale.slot = (width - MARGIN.left) / points.length;
    const grid = ticks.map((value) => [
      svg("line", { x1: MARGIN.left, x2: width, y1: scale.y(value), y2: scale.y(value) }),
      svg("text", { x: MARGIN.left - 8, y: scale.y(value) + 4, "text-anchor": "end" }, tick(value)),
    ]);
    fill(picture, cursor, grid, timeLabels(series, scale), marks(scale));
  }

  /** @param {number} index */
  function choose(index) {
    chosen = Math.min(Math.max(index, 0), points.length - 1);
    const point = points[chosen];
    cursor.setAttribute("x", String(scale.x(chosen - 0.5)));
    cursor.setAttribute("width", String(scale.slot));
    readout.classList.toggle("left", chosen > points.length / 2);
    fill(
      readout,
      h("strong", clock(point.at, "dayAndMinute")),
      measures.map((measure) => h("p", swatch(measure), measure.text(point))),
    );
  }

  const element = h("div.chart", { tabindex: 0, role: "group", "aria-label": label }, picture, readout);
  element.onfocus = () => choose(chosen);
  element.onpointerdown = element.onpointermove = ({ clientX }) =>
    choose(Math.floor((clientX - element.getBoundingClientRect().left - MARGIN.left) / scale.slot));
  element.onkeydown = ({ key }) =>
    void (key === "ArrowLeft" ? choose(chosen - 1) : key === "ArrowRight" && choose(chosen + 1));
  new ResizeObserver(([{ contentRect }]) => draw(contentRect.width)).observe(element);
  return element;
}
