// Shows what agents, users and upstreams wrote.

import { h, joined } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { hasMembers, isDigits } from "../lib/json.js";
import { copyButton } from "./controls.js";

/** @import { Child } from "../lib/dom.js" */

/** Deeper values are shown as JSON, since more indenting would leave no room on a phone. */
const DEEPEST = 3;

/**
 * A name or a phrase within a sentence, whose direction of writing cannot spill out.
 * @param {Child} text
 */
export const name = (text) => h("bdi.who", text);

/** @param {string} text Line ends become breaks. */
export const lines = (text) => text.split(/\r?\n/).map((line, index) => [index > 0 && h("br"), line]);

/** @param {string} text A sentence in which `backticks` mark names. */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", piece) : lines(piece)));

/** @param {string} text */
export const quote = (text) => h("blockquote", h("bdi", text));

/** @param {string} text */
export const codeBlock = (text) => h("div.code", h("pre", { tabindex: 0 }, lines(text.trimEnd())), copyButton(text));

/** @param {unknown} value */
export const jsonBlock = (value) => codeBlock(JSON.stringify(value ?? null, null, 2));

/**
 * A value on one line. Quotes tell the text "100" from the number.
 * @param {unknown} value
 */
export function literal(value) {
  if (typeof value === "string") return h("bdi.value.text", value);
  const isNumber = typeof value === "number" || isDigits(value);
  return h(isNumber ? "span.value.number" : "span.value", JSON.stringify(value ?? null));
}

/**
 * Arguments, whole: nothing is folded or cut, since a person approves what they see.
 * @param {unknown} value
 * @returns {Child}
 */
export function fields(value, depth = 0) {
  const members = hasMembers(value) ? Object.entries(value) : [];
  if (depth === 0 && !members.length && (value == null || hasMembers(value))) return h("p.muted", t("No arguments"));
  if (!members.length || depth === DEEPEST) return literal(value);
  if (Array.isArray(value) && !value.some(hasMembers)) return ["[", joined(value.map(literal), ", "), "]"];
  return h(
    "dl.fields",
    members.map(([key, member]) => h("div", h("dt", key), h("dd", fields(member, depth + 1)))),
  );
}
