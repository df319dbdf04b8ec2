// What lists with filters share: the dialog that sets them, and the chip that removes one.

import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { wording } from "../lib/terms.js";
import { field } from "./controls.js";
import { ask } from "./dialog.js";
import { icon } from "./icons.js";

/**
 * @param {string} name
 * @param {string | undefined} value
 */
export const textFilter = (name, value) => h("input", { name, value, autocomplete: "off", spellcheck: "false" });

/**
 * @param {import("../lib/terms.js").Terms} labels By the name of each control.
 * @param {(HTMLInputElement | HTMLSelectElement)[]} controls
 * @param {(values: Record<string, string>) => void} apply
 */
export function showFilterDialog(labels, controls, apply) {
  ask({
    title: t("Filters"),
    content: h(
      "div.pair",
      controls.map((control) => field(wording(labels, control.name), control)),
    ),
    action: t("Apply"),
    work: async () => apply(Object.fromEntries(controls.map(({ name, value }) => [name, value.trim()]))),
  });
}

/**
 * @param {string} href The list without this filter.
 * @param {import("../lib/dom.js").Child} label
 */
export const filterChip = (href, label) => h("a.chip", { href, title: t("Remove this filter") }, label, icon("cross"));
