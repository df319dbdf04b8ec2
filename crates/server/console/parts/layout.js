// The pieces from which pages are laid out.

import { add, h } from "../lib/dom.js";
import { clock, relative } from "../lib/format.js";
import { toneOf, wording } from "../lib/terms.js";
import { icon } from "./icons.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Terms, Tone } from "../lib/terms.js" */

/**
 * @param {Child} title
 * @param {{ note?: Child, back?: [href: string, label: string], actions?: Child }} [more]
 */
export const pageHead = (title, { note, back, actions } = {}) =>
  h(
    "header.page-head",
    h(
      "div",
      back && h("a.back", { href: back[0] }, icon("back"), back[1]),
      h("h1", title),
      note && h("div.note", note),
    ),
    actions && h("div.row", actions),
  );

/**
 * @param {string} title
 * @param {Child} content
 * @param {Child} [aside] Goes beside the title.
 */
export const panel = (title, content, aside) =>
  h("section.panel", { "aria-label": title }, h("header", h("h2", title), aside), content);

/**
 * @param {Tone} tone
 * @param {Child} text
 */
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

/**
 * @param {Terms} terms
 * @param {string} name
 */
export const termBadge = (terms, name) => badge(toneOf(terms, name), wording(terms, name));

/**
 * @param {Tone} tone
 * @param {import("./icons.js").IconName} symbol
 * @param {Child[]} content
 */
export const banner = (tone, symbol, ...content) => h(`div.banner.${tone}`, icon(symbol), h("div", content));

/** @param {[label: string, value: Child][]} pairs Those without a value are left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map(([label, value]) => value && [h("dt", label), h("dd", value)]),
  );

/**
 * Folded content, which is built when it is first opened.
 * @param {string} label
 * @param {() => Child} content
 */
export function fold(label, content) {
  const details = h("details", h("summary", label));
  details.addEventListener("toggle", () => add(details, content()), { once: true });
  return details;
}

/** @param {string} at */
export const ago = (at) => h("time.ago", { datetime: at, title: clock(at, "full") }, relative(at));

/** Keeps every "5 minutes ago" true on a page that stays open. */
export function refreshTimes() {
  for (const time of document.querySelectorAll("time.ago")) {
    const text = relative(String(time.getAttribute("datetime")));
    if (time.textContent !== text) time.textContent = text;
  }
}
