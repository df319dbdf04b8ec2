// The English text is its own key. The type checker refuses one that has no Chinese.

import { recall, remember } from "./storage.js";
import { zh } from "./zh.js";

/** @import { Child, Children } from "./dom.js" */
/** @typedef {keyof typeof zh} Text */

const preferred = recall("localStorage", "language") ?? navigator.languages.find((tag) => /^(en|zh)\b/.test(tag));

/** @type {"en" | "zh"} */
export let language = preferred?.startsWith("zh") ? "zh" : "en";

/** The browser's own variety of the language, for dates and numbers. */
export const locale = () => navigator.languages.find((tag) => tag.split("-")[0] === language) ?? language;

const declare = () => (document.documentElement.lang = language === "zh" ? "zh-Hans" : "en");
declare();

export function switchLanguage() {
  language = language === "zh" ? "en" : "zh";
  remember("localStorage", "language", language);
  declare();
}

/**
 * A sentence with elements in its `{places}`.
 * @param {Text} text
 * @param {Record<string, Child>} values
 * @returns {Children}
 */
export const sentence = (text, values) =>
  (language === "zh" ? zh[text] : text).split(/\{(\w+)\}/).map((piece, index) => (index % 2 ? values[piece] : piece));

/**
 * @param {Text} text
 * @param {Record<string, string | number>} [values]
 */
export const t = (text, values = {}) => sentence(text, values).join("");
