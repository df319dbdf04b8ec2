// The dialog that starts a rollout, or moves it to another stage.

import { path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { redraw } from "../lib/router.js";
import { STAGES, wording } from "../lib/terms.js";
import { field, select } from "./controls.js";
import { ask } from "./dialog.js";
import { toast } from "./notices.js";

export const BASE = "base";
export const ORDER = ["shadow", "users", "percent", "everyone"];

/** @param {import("../lib/types.js").Rollout} rollout Whether it only says that everyone is back on the base. */
export const isAtBase = ({ version, stage }) => version === BASE && stage === "everyone";

/** @param {HTMLInputElement} input */
const numberIn = (input) => (input.value ? input.valueAsNumber : undefined);

/** @param {import("../lib/types.js").Tool} tool */
export function askForRollout({ name, versions, live, rollout: latest }) {
  const rollout = latest && !isAtBase(latest) ? latest : undefined;
  const options = versions.map((label) => [label, label]);
  if (live || rollout?.version === BASE) options.push([BASE, t("Base version")]);
  const version = select({ onchange: showLimit }, options, rollout?.version);
  const stage = select(
    { onchange: showStage },
    ORDER.map((each) => [each, wording(STAGES, each)]),
    rollout?.stage,
  );
  const users = h("input", { value: rollout?.users?.join(", ") });
  const share = h("input", {
    type: "number",
    min: 0,
    max: 100,
    step: "any",
    required: true,
    value: rollout?.percent ?? 10,
  });
  const limit = rollout?.max_error_rate == null ? "" : Number((rollout.max_error_rate * 100).toPrecision(12));
  const errorRate = h("input", { type: "number", min: 0, max: 99.9, step: "any", value: limit, oninput: showLimit });
  const window = h("input", { type: "number", min: 1, max: 10_000, value: rollout?.window });
  const ofStage = h("div.stack");
  const namesUsers = () => stage.value === "users" || stage.value === "percent";

  function showStage() {
    users.required = stage.value === "users";
    fill(
      ofStage,
      stage.value === "shadow" &&
        h("p.muted", t("A shadow is compared with the live version and never shown. It never sends a write.")),
      stage.value === "percent" && field(t("Share of users (%)"), share, t("Each user stays on the same side.")),
      namesUsers() && field(t("Named users"), users, t("Separate them with commas.")),
    );
  }

  function showLimit() {
    // The gateway keeps a version's limit if a change leaves it out, so an emptied field would mislead.
    errorRate.required = limit !== "" && version.value === rollout?.version;
    errorRate.placeholder = errorRate.required ? "" : t("Optional");
    window.disabled = !errorRate.value;
  }

  async function work() {
    const rate = numberIn(errorRate);
    await post(path`tools/${name}/rollout`, {
      version: version.value,
      stage: stage.value,
      users: namesUsers()
        ? users.value
            .split(/[,，]/)
            .map((user) => user.trim())
            .filter(Boolean)
        : undefined,
      percent: stage.value === "percent" ? numberIn(share) : undefined,
      max_error_rate: rate && rate / 100,
      window: window.disabled ? undefined : numberIn(window),
    });
    toast(t("The rollout was changed"));
    redraw("page");
  }

  showStage();
  showLimit();
  const content = [
    h("div.pair", field(t("Version"), version), field(t("Stage"), stage)),
    ofStage,
    h("div.pair", field(t("Most errors (%)"), errorRate), field(t("Over the last (calls)"), window)),
    h("small", t("More errors than this roll the version back.")),
  ];
  ask({ title: t("Roll out {tool}", { tool: name }), content, action: t("Apply"), work });
}
