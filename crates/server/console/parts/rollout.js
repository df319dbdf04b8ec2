// Where a tool's new version stands, and how it does beside the live one.

import { path, post } from "../lib/api.js";
import { h, joined } from "../lib/dom.js";
import { duration, number, percent } from "../lib/format.js";
import { sentence, t } from "../lib/i18n.js";
import { translated } from "../lib/phrases.js";
import { href, redraw } from "../lib/router.js";
import { STAGES, wording } from "../lib/terms.js";
import { ask } from "./dialog.js";
import { ago, banner, facts, panel } from "./layout.js";
import { toast } from "./notices.js";
import { differenceList } from "./outcome.js";
import { askForRollout, BASE, isAtBase, ORDER } from "./rollout-form.js";
import { table } from "./table.js";
import { codeBlock, name, prose } from "./values.js";

/** @import { Rollout, Tool } from "../lib/types.js" */

/** @param {string | undefined} label */
const versionName = (label) => (label && label !== BASE ? h("code", label) : t("Base version"));

/** @param {Rollout} rollout */
function progress({ version, stage, live, users, percent: share, max_error_rate, window, since, reason }) {
  const stages = ORDER.map((each) => h("li", { "aria-current": each === stage && "step" }, wording(STAGES, each)));
  const guard = { rate: percent(max_error_rate), n: number(window) };
  return [
    stage === "rolled_back"
      ? banner("bad", "alert", h("strong", t("Rolled back")), reason && h("p", prose(translated(reason))))
      : h("ol.stages", stages),
    facts([
      [t("Version"), versionName(version)],
      [t("Named users"), ["users", "percent"].includes(stage) && !!users?.length && joined(users.map(name), ", ")],
      [t("Share"), stage === "percent" && percent((share ?? 0) / 100)],
      [t("Live version"), stage !== "everyone" && versionName(live)],
      [
        t("Rolls back"),
        stage !== "rolled_back" && max_error_rate != null && t("above {rate} errors in {n} calls", guard),
      ],
      [t("Changed"), ago(since)],
    ]),
  ];
}

/** @param {Tool} tool */
function comparison({ by_version, shadows }) {
  /** @type {import("./table.js").Column<Tool["by_version"][number]>[]} */
  const columns = [
    { label: t("Version"), style: "main", cell: (row) => versionName(row.version) },
    { label: t("Calls"), style: "figure", cell: (row) => number(row.calls) },
    { label: t("Errors"), style: "figure", cell: (row) => number(row.errors) },
    { label: "p95", style: "figure", cell: (row) => duration(row.p95_ms) },
  ];
  const counts = { n: number(shadows.differing), total: number(shadows.compared) };
  const differing = shadows.latest.filter(({ differences }) => differences.length);
  return [
    by_version.some((row) => row.version) && table(columns, by_version),
    shadows.compared > 0 && h("h3", t("Shadow calls that differed: {n} of {total}", counts)),
    differing.length > 0 &&
      h(
        "div.differences",
        differing.map(({ call_id, at, differences }) => [
          h("a", { href: href("calls", call_id) }, ago(at)),
          differenceList(differences),
        ]),
      ),
  ];
}

/**
 * @param {Tool} tool
 * @param {Rollout} rollout
 */
const askForRollback = (tool, { version, live }) =>
  ask({
    title: t("Roll back {version}?", { version }),
    content: h(
      "p",
      sentence("No further call will use this version. Everyone gets: {version}", { version: versionName(live) }),
    ),
    action: t("Roll back"),
    isGrave: true,
    async work() {
      await post(path`tools/${tool.name}/rollback`);
      toast(t("Rolled back"));
      redraw("page");
    },
  });

/** @param {Tool} tool */
const askForBase = ({ name: tool }) =>
  ask({
    title: t("Return to the base version?"),
    content: h("p", t("Everyone gets the base version from the next call on.")),
    action: t("Return to the base"),
    isGrave: true,
    async work() {
      await post(path`tools/${tool}/rollout`, { version: BASE, stage: "everyone" });
      toast(t("The rollout was changed"));
      redraw("page");
    },
  });

/** @param {Tool} tool */
export function rolloutPanel(tool) {
  const { rollout, versions } = tool;
  if (!rollout && !versions.length) {
    const advice = t("This tool has one version. To try another, declare it on the operation in the receptor's file:");
    return panel(t("Rollout"), [h("p.muted", advice), codeBlock("versions:\n  v2: { path: /v2/... }")]);
  }
  const isUnderWay = rollout && rollout.stage !== "rolled_back" && !isAtBase(rollout);
  const actions = [
    tool.live && h("button.button", { onclick: () => askForBase(tool) }, t("Return to the base")),
    isUnderWay && h("button.button", { onclick: () => askForRollback(tool, rollout) }, t("Roll back")),
    versions.length > 0 &&
      h(
        "button.button",
        { id: "rollout", onclick: () => askForRollout(tool) },
        isUnderWay ? t("Change stage") : t("Start a rollout"),
      ),
  ];
  const state =
    rollout && !isAtBase(rollout)
      ? progress(rollout)
      : h("p.muted", t("Everyone gets the base version. Ready to try: {versions}", { versions: versions.join(", ") }));
  return panel(t("Rollout"), [state, comparison(tool), h("div.row", actions)]);
}
