// Draws the Markdown of an upstream's descriptions. It only ever builds elements, so HTML in it stays text.

import { h } from "../lib/dom.js";
import { codeBlock } from "./values.js";

/** @import { Child } from "../lib/dom.js" */

/** Deeper quotes and lists are left as they are written. */
const DEEPEST = 4;

/** Each span has a greatest length, so that a text full of unclosed ones is still read quickly. */
const SPANS = new RegExp(
  [
    /\\(?<escaped>[\\`*_[\]()#<>|!-])/,
    /`(?<code>[^`]{1,500})`/,
    /!?\[(?<label>[^[\]]{1,300})\]\((?<target>(?:[^\s()]|\([^\s()]{0,100}\)){0,1000})(?: "[^"]{0,200}")?\)/,
    /\*\*(?<strong>\S.{0,500}?)\*\*/,
    /(?<![\w*])(?<mark>[*_])(?<stressed>[^\s*_].{0,400}?)(?<!\s)\k<mark>(?![\w*])/,
    // A long description is cut off with an ellipsis, perhaps within a link or code.
    /\[(?<cutLabel>[^[\]]{0,300})(?:\](?:\([^\s)]{0,1000})?)?…$/,
    /(?:\*\*)?`(?<cutCode>[^`]{0,500}…)$/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

const FENCE = /^\s*```/;
const HEADING = /^#{1,6} +/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^ {0,3}(?:[-*+]|\d{1,3}[.)]) +/;
const ROW = /^\s*\|/;
const ALERT = /^\[!([A-Z]+)\]/;

/** An imported description begins with the operation's summary, on a line of its own without a full stop. */
const SUMMARY = /^(.{0,120}[\w)])\n(?=[A-Z*])/;

/**
 * Only a web address becomes a link, and an image is one too, since the console loads nothing from outside.
 * @param {string} label
 * @param {string} target
 */
function link(label, target) {
  if (!/^https?:\/\//i.test(target)) return spans(label);
  return h("a", { href: target, title: target, target: "_blank", rel: "noopener noreferrer" }, spans(label));
}

/** @param {Record<string, string>} found The groups of `SPANS`. */
function span({ escaped, code, label, target, strong, stressed, cutLabel, cutCode }) {
  if (code || cutCode) return h("code", code || cutCode);
  if (cutLabel !== undefined) return `${cutLabel}…`;
  if (label) return link(label, target);
  if (strong) return h("strong", spans(strong));
  return stressed ? h("em", spans(stressed)) : escaped;
}

/**
 * @param {string} text
 * @returns {Child[]}
 */
function spans(text) {
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(SPANS)) {
    pieces.push(text.slice(end, match.index), span(match.groups ?? {}));
    end = match.index + match[0].length;
  }
  return [...pieces, text.slice(end)];
}

/**
 * Removes the lines at the start of `lines` that pass `test`, and gives them.
 * @param {string[]} lines
 * @param {(line: string) => boolean} test
 */
function takeWhile(lines, test) {
  const end = lines.findIndex((line) => !test(line));
  return lines.splice(0, end < 0 ? lines.length : end);
}

/**
 * @param {string[]} lines
 * @param {number} depth
 */
function list(lines, depth) {
  const isNumbered = /^\s*\d/.test(lines[0]);
  const start = isNumbered && parseInt(lines[0]);
  const items = [];
  while (ITEM.test(lines[0] ?? "")) {
    const first = String(lines.shift());
    const indent = " ".repeat(first.search(/\S/) + 2);
    const rest = takeWhile(lines, (line) => line.startsWith(indent)).map((line) => line.slice(indent.length));
    items.push(h("li", blocks([first.replace(ITEM, ""), ...rest], depth + 1)));
  }
  return h(isNumbered ? "ol" : "ul", { start }, items);
}

/** @param {string[]} lines */
function grid(lines) {
  const cellsOf = (/** @type {string} */ line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
  const rows = lines.filter((line) => /[^\s|:-]/.test(line)).map(cellsOf);
  const row = (/** @type {string[]} */ cells, /** @type {number} */ index) =>
    h(
      "tr",
      cells.map((cell) => h(index ? "td" : "th", spans(cell.trim()))),
    );
  return h("div.grid", h("table", rows.map(row)));
}

/**
 * Removes the first block from `lines`, and draws it.
 * @param {string[]} lines
 * @param {number} depth
 * @returns {Child}
 */
function block(lines, depth) {
  if (depth < DEEPEST && ITEM.test(lines[0])) return list(lines, depth);
  if (depth < DEEPEST && QUOTE.test(lines[0])) {
    const quoted = takeWhile(lines, (line) => QUOTE.test(line));
    return h(
      "blockquote",
      blocks(
        quoted.map((line) => line.replace(QUOTE, "").replace(ALERT, "**$1**")),
        depth + 1,
      ),
    );
  }
  if (ROW.test(lines[0])) return grid(takeWhile(lines, (line) => ROW.test(line)));

  const first = String(lines.shift());
  if (!first.trim()) return null;
  if (HEADING.test(first)) return h("h3", spans(first.replace(HEADING, "")));
  if (FENCE.test(first)) {
    const code = takeWhile(lines, (line) => !FENCE.test(line));
    lines.shift();
    return codeBlock(code.join("\n"));
  }
  const goesOn = (/** @type {string} */ line) =>
    line.trim() !== "" && ![FENCE, HEADING, QUOTE, ITEM, ROW].some((start) => start.test(line));
  return h("p", spans([first, ...takeWhile(lines, goesOn)].map((line) => line.trim()).join(" ")));
}

/**
 * @param {string[]} lines
 * @param {number} depth
 * @returns {Child[]}
 */
function blocks(lines, depth) {
  /** @type {Child[]} */
  const drawn = [];
  while (lines.length) drawn.push(block(lines, depth));
  return drawn;
}

/** @param {string} text */
export function markdown(text) {
  const lines = text.replace(SUMMARY, "$1\n\n").replaceAll("\t", "  ").split(/\r?\n/);
  return h("div.markdown", blocks(lines, 0));
}

/** @param {string} text Its words on one line, without their markup. */
export function plainText(text) {
  const parts = [...markdown(text).querySelectorAll("p, h3, pre, th, td")];
  return parts.map((part) => part.textContent).join(" · ");
}
