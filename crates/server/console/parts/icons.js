// Line icons on a grid of 20.

import { svg } from "../lib/dom.js";

/** @type {(x: number, y: number, radius: number) => string} */
const circle = (x, y, radius) =>
  `M${x - radius} ${y}a${radius} ${radius} 0 1 0 ${2 * radius} 0a${radius} ${radius} 0 1 0 ${-2 * radius} 0`;

const PATHS = {
  overview: "M4 16v-5M8 16V7M12 16v-7M16 16V4",
  approvals: "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4",
  calls: "M3 7h13l-3-3M17 13H4l3 3",
  tools: "M7 3v4M13 3v4M5 7h10v3a5 5 0 0 1-10 0zM10 15v3",
  playground: "M6 4l10 6-10 6z",
  search: `${circle(9, 9, 5.5)}M13 13l4 4`,
  check: "M4 10.5l4 4 8-9",
  cross: "M5 5l10 10M15 5L5 15",
  alert: "M10 3l8 14H2zM10 8.5v3M10 14.2v.1",
  clock: `${circle(10, 10, 7)}M10 6v4l3 2`,
  pause: "M7 5v10M13 5v10",
  refresh: "M16 10a6 6 0 1 1-2-4.5L16 7M16 3v4h-4",
  copy: "M7 7h10v10H7zM4 13H3V3h10v1",
  back: "M12 5l-5 5 5 5",
  next: "M4 10h12M12 6l4 4-4 4",
  speech: "M3 4h14v10H9l-4 3v-3H3z",
  dot: circle(10, 10, 2),
  system: "M3 4h14v9H3zM7 17h6M10 13v4",
  light: `${circle(10, 10, 3)}M10 2v2M10 16v2M2 10h2M16 10h2M4.5 4.5l1 1M14.5 14.5l1 1M4.5 15.5l1-1M14.5 5.5l1-1`,
  dark: "M8 3.3a7 7 0 1 0 8.7 8.7A7 7 0 0 1 8 3.3z",
  keys: "M2 5h16v10H2zM5.5 8.5h.1M8.5 8.5h.1M11.5 8.5h.1M14.5 8.5h.1M7 12h6",
  leave: "M8 4H4v12h4M9 10h8M14 7l3 3-3 3",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
