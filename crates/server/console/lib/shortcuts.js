// Keys. None of them decides a call: at most they move to the button that does.

import { openDialog } from "../parts/dialog.js";
import { h } from "./dom.js";
import { t } from "./i18n.js";
import { go, href } from "./router.js";
import { sections } from "./sections.js";
import { session } from "./session.js";
import { isWriting, watchWriting } from "./writing.js";

/** @param {Element | null | undefined} element */
const focus = (element) => element instanceof HTMLElement && element.focus();

const currentStop = () => document.activeElement?.closest("[data-stop]");

/** @param {1 | -1} step */
function move(step) {
  const stops = [...document.querySelectorAll("[data-stop]")];
  const at = stops.findIndex((stop) => stop === currentStop());
  focus(stops[at < 0 ? 0 : at + step]);
}

export function showShortcuts() {
  const rows = [
    ...sections().map(({ key, label }) => [`g ${key}`, label]),
    ["j k", t("Next or previous item")],
    ["a", t("Go to the call's Approve button")],
    ["r", t("Write a reason")],
    ["/", t("Search")],
    ["?", t("Keyboard shortcuts")],
  ];
  const caps = (/** @type {string} */ keys) => keys.split(" ").map((key) => h("kbd", key));
  openDialog(
    t("Keyboard shortcuts"),
    h(
      "dl.shortcuts",
      rows.map(([keys, label]) => [h("dt", caps(keys)), h("dd", label)]),
    ),
  );
}

/** @type {Record<string, () => unknown>} */
const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  a: () => focus(currentStop()?.querySelector("[data-key=a]")),
  r: () => focus(currentStop()?.querySelector("[data-key=r]")),
  "/": () => focus(document.querySelector("input[type=search]")),
  "?": showShortcuts,
};

export function listenForShortcuts() {
  let previous = "";
  watchWriting();
  addEventListener("keydown", (event) => {
    const isTyping = isWriting() || (event.target instanceof Element && event.target.closest("select, dialog[open]"));
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !session.person) return;
    const section = previous === "g" && sections().find(({ key }) => key === event.key);
    previous = event.key;
    const action = section ? () => go(href(section.name)) : KEYS[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
