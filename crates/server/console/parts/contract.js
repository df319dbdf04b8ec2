// What a model is told of a tool, and how the gateway calls it.

import { h, joined } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { facts, fold, panel } from "./layout.js";
import { table } from "./table.js";
import { jsonBlock, lines, literal } from "./values.js";

/** @import { Schema, Tool } from "../lib/types.js" */

/** @param {Schema} schema */
function argumentTable({ properties = {}, required = [] }) {
  const members = Object.entries(properties);
  if (!members.length) return h("p.muted", t("No arguments"));
  /** @type {import("./table.js").Column<[string, Schema]>[]} */
  const columns = [
    {
      label: t("Argument"),
      style: "short",
      cell: ([key]) => [h("span.name", key), required.includes(key) && h("small", t("required"))],
    },
    { label: t("Type"), cell: ([, { type }]) => h("span.muted", [type].flat().join(" | ")) },
    {
      label: t("Description"),
      style: "main",
      cell: ([, { description, enum: choices }]) => [
        lines(description ?? ""),
        choices && h("div", joined(choices.map(literal), ", ")),
      ],
    },
  ];
  return table(columns, members);
}

/** @param {Tool} tool */
export const contractPanel = (tool) =>
  panel(t("Contract"), [
    facts([
      [t("Use when"), tool.use_when && lines(tool.use_when)],
      [t("Not for"), tool.not_for && lines(tool.not_for)],
      [t("Examples"), !!tool.examples?.length && tool.examples.map((example) => h("div", example))],
    ]),
    argumentTable(tool.input_schema),
    fold(t("Schema of the arguments"), () => jsonBlock(tool.input_schema)),
    tool.returns && fold(t("Schema of the result"), () => jsonBlock(tool.returns)),
  ]);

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
