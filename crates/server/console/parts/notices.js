// Passing messages. They float, so they move nothing on the page.

import { byId, fill, h } from "../lib/dom.js";

const TOAST_MS = 4000;

/** @param {string} text */
export function toast(text) {
  const element = h("div.toast", text);
  byId("toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/** @param {string} text For a screen reader only. */
export const announce = (text) => fill(byId("announcer"), text);
