// Puts into the reader's language the sentences that the gateway has only in English, since they are written for a model.

import { language } from "./i18n.js";
import { PHRASES } from "./zh-phrases.js";

/** A longer text is none of the gateway's, and would be slow to match. */
const LONGEST = 1000;

/** @param {string} template */
function patternOf(template) {
  const pieces = template.split(/\{(\w+)\}/);
  const escaped = (/** @type {string} */ text) => text.replace(/[.*+?^$()|[\]\\]/g, "\\$&");
  return new RegExp(
    `^${pieces.map((piece, index) => (index % 2 ? `(?<${piece}>.+?)` : escaped(piece))).join("")}$`,
    "s",
  );
}

const PATTERNS = Object.entries(PHRASES).map(([english, chinese]) => ({ pattern: patternOf(english), chinese }));

/**
 * A sentence that is not listed stays as it is.
 * @param {string} text
 * @returns {string}
 */
export function translated(text) {
  if (language !== "zh" || text.length > LONGEST) return text;
  for (const { pattern, chinese } of PATTERNS) {
    const match = pattern.exec(text);
    if (!match) continue;
    const values = match.groups ?? {};
    return chinese.replace(/\{(\w+)\}/g, (_, name) => (name === "phrase" ? translated(values[name]) : values[name]));
  }
  return text;
}
