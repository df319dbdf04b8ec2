// What a place shows while it has no content.

import { explain } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { icon } from "./icons.js";

/** @import { Child } from "../lib/dom.js" */

export const skeleton = () => h("div.skeleton", h("span.unseen", t("Loading…")), h("i"), h("i"), h("i"));

/**
 * @param {import("./icons.js").IconName} symbol
 * @param {string} title
 * @param {Child} [advice]
 */
export const empty = (symbol, title, advice) =>
  h("div.empty", icon(symbol), h("strong", title), advice && h("p", advice));

/**
 * @param {string} message
 * @param {() => unknown} retry
 */
export const failure = (message, retry) =>
  h(
    "div.empty",
    { role: "alert" },
    icon("alert"),
    h("strong", t("This could not be loaded")),
    h("p", message),
    h("button.button", { onclick: retry }, t("Try again")),
  );

/**
 * A part of a page that loads by itself, so that the rest need not wait for it.
 * @param {() => Promise<Child>} load
 */
export function later(load) {
  const place = h("div");
  const run = async () => {
    fill(place, skeleton());
    fill(place, await load().catch((error) => failure(explain(error), run)));
  };
  run();
  return place;
}
