// What a model is told of a tool, and how the gateway calls it.

import { h, joined } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { choicesOf, formsOf, membersOf, typeOf } from "../lib/schema.js";
import { badge, facts, fold, panel } from "./layout.js";
import { markdown } from "./markdown.js";
import { jsonBlock, literal } from "./values.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Definitions } from "../lib/schema.js" */
/** @import { Tool } from "../lib/types.js" */
/** @typedef {ReturnType<typeof membersOf>[number]} Member */

/**
 * @param {Member} member
 * @param {Definitions} definitions
 * @returns {Child}
 */
function entry({ name, schema, isRequired }, definitions) {
  const forms = formsOf(schema, definitions);
  const withItems = forms.flatMap((form) => (form.items ? formsOf(form.items, definitions) : [form]));
  const descriptions = new Set(forms.flatMap((form) => form.description ?? []));
  const choices = [...new Set(withItems.flatMap(choicesOf))];
  const preset = forms.find((form) => "default" in form);
  const members = membersOf(withItems);
  return h(
    "div",
    h(
      "dt.row",
      h("span.name.mono", name),
      h("span.muted.mono", typeOf(schema, definitions)),
      isRequired && badge("plain", t("required")),
    ),
    h(
      "dd",
      [...descriptions].map(markdown),
      facts([
        [t("Choices"), choices.length > 0 && joined(choices.map(literal), ", ")],
        [t("Default"), preset && literal(preset.default)],
      ]),
      members.length > 0 && fold(t("Fields: {n}", { n: members.length }), () => memberList(members, definitions)),
    ),
  );
}

/**
 * @param {Member[]} members
 * @param {Definitions} definitions
 */
const memberList = (members, definitions) =>
  h(
    "dl.members",
    members.map((member) => entry(member, definitions)),
  );

/** @param {Tool} tool */
export function contractPanel(tool) {
  const definitions = tool.input_schema.$defs ?? {};
  const members = membersOf(formsOf(tool.input_schema, definitions));
  const content = [
    tool.description && markdown(tool.description),
    facts([
      [t("Use when"), tool.use_when && markdown(tool.use_when)],
      [t("Not for"), tool.not_for && markdown(tool.not_for)],
      [t("Examples"), !!tool.examples?.length && tool.examples.map((example) => h("div", example))],
    ]),
    members.length ? memberList(members, definitions) : h("p.muted", t("No arguments")),
    fold(t("Schema of the arguments"), () => jsonBlock(tool.input_schema)),
    tool.returns && fold(t("Schema of the result"), () => jsonBlock(tool.returns)),
  ];
  const version = tool.live ? t("Version {version}", { version: tool.live }) : t("Base version");
  return panel(t("Contract"), content, tool.versions.length > 0 && badge("plain", version));
}

/** @param {Tool} tool */
export const settingsPanel = (tool) =>
  panel(
    t("Settings"),
    facts([
      [t("Receptor"), tool.receptor],
      [t("Effect"), tool.write ? t("Writes") : t("Reads")],
      [t("Safe to repeat"), tool.idempotent ? t("Yes") : t("No")],
      [t("Time-out"), duration(tool.timeout_ms)],
      [t("Retries"), number(tool.retries)],
      [t("Concurrency"), number(tool.concurrency)],
    ]),
  );
