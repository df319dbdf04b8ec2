// Tables whose rows lead somewhere.

import { h } from "../lib/dom.js";

/** @import { Child } from "../lib/dom.js" */
/**
 * A column's `style` may have the classes `figure`, `main` (it takes the spare width) and `wide` (not on a phone).
 * @template T
 * @typedef {{ label: string, cell: (item: T) => Child, style?: string }} Column
 */

/**
 * A click anywhere in a row follows its link, unless it selects text.
 * @param {MouseEvent & { target: Element }} event
 */
function follow({ target }) {
  if (target.closest("a, button") || String(getSelection())) return;
  /** @type {HTMLElement | null | undefined} */ (target.closest("tr")?.querySelector("a[data-stop]"))?.click();
}

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} items
 */
export const rows = (columns, items) =>
  items.map((item) =>
    h(
      "tr",
      columns.map(({ cell, style }) => h("td", { class: style }, cell(item))),
    ),
  );

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} items
 */
export const table = (columns, items) =>
  h(
    "table",
    h(
      "thead",
      h(
        "tr",
        columns.map(({ label, style }) => h("th", { scope: "col", class: style }, label)),
      ),
    ),
    h("tbody", { onclick: follow }, rows(columns, items)),
  );

/**
 * @param {string} href
 * @param {Child} text
 */
export const rowLink = (href, text) => h("a.name", { href, "data-stop": true }, text);
