// Changing a held call's arguments while approving it. Only what is edited is sent.

import { ApiError } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { parseAnswer } from "../lib/json.js";
import { field, select } from "./controls.js";
import { ask } from "./dialog.js";

/** @import { Item, Parameter } from "../lib/approval-types.js" */

/** A value of more characters gets several lines. */
const LONG = 48;

/** @param {string} text JSON keeps its digits. Anything else is text, for the gateway to repair or refuse. */
function valueOf(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  return parseAnswer(`{"data":${text}}`).data;
}

/**
 * @param {string} text
 * @param {string[]} [choices]
 */
function controlFor(text, choices) {
  if (choices) {
    const options = [...new Set(["", text, ...choices])].map((choice) => [choice, choice]);
    return select({}, options, text);
  }
  const attributes = { autocomplete: "off", spellcheck: "false" };
  const isLong = text.length > LONG || /[\r\n]/.test(text);
  const control = isLong ? h("textarea.mono", { ...attributes, rows: 4 }) : h("input.mono", attributes);
  control.value = text;
  return control;
}

/**
 * @param {string} name
 * @param {Parameter} parameter
 * @param {unknown} value
 */
function editor(name, { title, description, type, enum: choices }, value) {
  const isText = value == null ? [type].flat().includes("string") : typeof value === "string";
  const written = (/** @type {unknown} */ each) => (isText ? String(each) : JSON.stringify(each));
  const control = controlFor(value == null ? "" : written(value), choices?.map(written));
  const original = control.value;
  return {
    name,
    element: field(title ? `${name} · ${title}` : name, control, description),
    isEdited: () => control.value !== original,
    read() {
      if (!control.value) return null;
      return isText ? control.value : valueOf(control.value);
    },
  };
}

/**
 * @param {Item} item
 * @param {(answer: object) => Promise<unknown>} approve
 */
export function askForCorrection({ approval, parameters }, approve) {
  const given = new Map(Object.entries(approval?.arguments ?? {}));
  const editors = Object.entries(parameters).map(([name, parameter]) => editor(name, parameter, given.get(name)));
  ask({
    title: t("Correct and approve"),
    content: [
      h("p", approval?.summary),
      editors.map(({ element }) => element),
      h("p.muted", t("An empty field takes its argument away. Earlier approvals lapse, and the agent is told.")),
    ],
    action: t("Correct and approve"),
    async work() {
      const edited = editors.filter(({ isEdited }) => isEdited());
      if (!edited.length) throw new ApiError(400, t("Nothing has been changed."));
      await approve({ arguments: Object.fromEntries(edited.map(({ name, read }) => [name, read()])) });
    },
  });
}
