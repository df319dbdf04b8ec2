// Buttons, fields and forms.

import { explain } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { hrefWith, redraw } from "../lib/router.js";
import { PERIODS, wording } from "../lib/terms.js";
import { icon } from "./icons.js";
import { toast } from "./notices.js";

/** @import { Attributes, Child } from "../lib/dom.js" */
/** @import { Terms } from "../lib/terms.js" */

/**
 * @param {import("./icons.js").IconName} symbol
 * @param {string} label
 * @param {Attributes} attributes
 */
export const iconButton = (symbol, label, attributes) =>
  h("button.button.quiet.square", { type: "button", title: label, "aria-label": label, ...attributes }, icon(symbol));

export const refreshButton = () =>
  iconButton("refresh", t("Refresh"), { id: "refresh", onclick: () => redraw("page") });

/** @param {string} text */
export function copyButton(text) {
  const onclick = () =>
    navigator.clipboard.writeText(text).then(
      () => toast(t("Copied")),
      () => toast(t("The browser did not allow copying.")),
    );
  // A page on plain HTTP has no clipboard.
  return isSecureContext && iconButton("copy", t("Copy"), { onclick });
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export const field = (label, control, hint) =>
  h("div.field", h("label", h("span", label), control), hint && h("small", hint));

/**
 * @param {Attributes} attributes
 * @param {string[][]} options Each a value and its label.
 * @param {string} [chosen]
 */
export const select = (attributes, options, chosen) =>
  h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

/** @param {Terms} terms */
export const optionsOf = (terms) => Object.keys(terms).map((name) => [name, wording(terms, name)]);

/**
 * @param {string} label
 * @param {Attributes} attributes
 */
export const searchBox = (label, attributes) =>
  h("input", {
    type: "search",
    "aria-label": label,
    placeholder: label,
    autocomplete: "off",
    spellcheck: "false",
    ...attributes,
  });

/**
 * Links that set one parameter of the address.
 * @param {string} label
 * @param {string} parameter
 * @param {Terms} terms
 * @param {string} chosen
 */
export function segments(label, parameter, terms, chosen) {
  const links = optionsOf(terms).map(([value, text]) =>
    h(
      "a",
      {
        id: `${parameter}-${value}`,
        href: hrefWith({ [parameter]: value }),
        "aria-current": value === chosen && "true",
      },
      text,
    ),
  );
  return h("div.segments", { role: "group", "aria-label": label }, links);
}

/** @param {Record<string, string>} query */
export const periodOf = (query) => (Object.hasOwn(PERIODS, query.period) ? query.period : "24h");

/** @param {string} period */
export const periodPicker = (period) => segments(t("Period"), "period", PERIODS, period);

export const problemLine = () => h("p.problem", { role: "alert" });

/**
 * A listener that runs `work` once at a time, and says in `problem` what went wrong.
 * It marks the control as busy and does not disable it, since that would drop the keyboard's focus.
 * @param {HTMLElement} problem
 * @param {() => Promise<unknown>} work
 */
export const attempt = (problem, work) => async (/** @type {Event} */ event) => {
  event.preventDefault();
  const control = /** @type {HTMLElement} */ (event.currentTarget);
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  fill(problem);
  await work().catch((error) => fill(problem, explain(error)));
  control.ariaBusy = null;
};
