// Builds elements. A string is always text, and passes through `reveal`, so no page can forget either.

import { reveal } from "./reveal.js";

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */
/**
 * @template {string} S
 * @typedef {S extends `${infer Tag}.${string}` ? Tag : S} TagOf
 */

/**
 * `h("a.button", { href }, "Text")`. The attributes are optional, and one that is a function listens: `onclick`.
 * @template {string} S
 * @param {S} selector A tag and its classes.
 * @param {...(Attributes | Child)} content
 * @returns {HTMLElementTagNameMap[TagOf<S> & keyof HTMLElementTagNameMap]}
 */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return /** @type {any} */ (furnish(document.createElement(tag), classes, content));
}

/**
 * The same for SVG.
 * @param {string} selector
 * @param {...(Attributes | Child)} content
 */
export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {string[]} classes
 * @param {(Attributes | Child)[]} content
 */
function furnish(element, classes, content) {
  element.classList.add(...classes);
  const attributes = content[0]?.constructor === Object ? /** @type {Attributes} */ (content.shift()) : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, /** @type {Children} */ (content));
  return element;
}

/**
 * Replaces what `parent` holds.
 * @param {Element} parent
 * @param {Children} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  add(parent, children);
}

/**
 * @param {Element} parent
 * @param {Child} child
 */
export function add(parent, child) {
  if (Array.isArray(child)) child.forEach((each) => add(parent, each));
  else if (child instanceof Node) parent.append(child);
  else if (child || child === 0) reveal(String(child)).forEach((piece) => parent.append(piece));
}

/** @param {string} id An element that is known to be there. */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {Child[]} items Those that are absent are left out.
 * @param {string} separator
 * @returns {Children}
 */
export const joined = (items, separator) => items.filter(Boolean).map((item, index) => [index > 0 && separator, item]);
