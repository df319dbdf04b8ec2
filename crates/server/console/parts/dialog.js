// Modal dialogs. The browser's own element holds the focus inside, and gives it back.

import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { attempt, iconButton, problemLine } from "./controls.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @param {string} title
 * @param {Child} content
 */
export function openDialog(title, content) {
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-labelledby": "dialog-title", onclose: () => dialog.remove() },
    h("h2", { id: "dialog-title" }, title),
    content,
    iconButton("cross", t("Close"), { onclick: () => dialog.close() }),
  );
  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", () => dialog.close(), { once: true });
  return dialog;
}

/**
 * Asks before `work` is done, and stays open if it fails.
 * @param {{ title: string, content: Child, action: string, isGrave?: boolean, work: () => Promise<unknown> }} question
 */
export function ask({ title, content, action, isGrave, work }) {
  const problem = problemLine();
  const form = h(
    "form.stack",
    { onsubmit: attempt(problem, () => work().then(() => dialog.close())) },
    content,
    problem,
    h(
      "div.row.end",
      h("button.button", { type: "button", onclick: () => dialog.close() }, t("Cancel")),
      h(isGrave ? "button.button.grave" : "button.button.primary", action),
    ),
  );
  const dialog = openDialog(title, form);
}
