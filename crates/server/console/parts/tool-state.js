// Whether a tool is serving, and the switch that pauses it.

import { path, post } from "../lib/api.js";
import { h, joined } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { redraw } from "../lib/router.js";
import { STAGES, toneOf, wording } from "../lib/terms.js";
import { field } from "./controls.js";
import { ask } from "./dialog.js";
import { icon } from "./icons.js";
import { ago, badge, banner } from "./layout.js";
import { toast } from "./notices.js";
import { isAtBase } from "./rollout-form.js";
import { prose } from "./values.js";

/** @import { ToolRow } from "../lib/types.js" */

/** @param {ToolRow} tool */
export const stateBadges = ({ pause, circuit_open, rollout }) => [
  pause && badge("warn", t("Paused")),
  circuit_open && badge("bad", t("Breaker open")),
  rollout &&
    !isAtBase(rollout) &&
    badge(toneOf(STAGES, rollout.stage), `${rollout.version} · ${wording(STAGES, rollout.stage)}`),
];

/** @param {ToolRow} tool */
export const stateBanners = ({ pause, circuit_open }) => [
  pause &&
    banner(
      "warn",
      "pause",
      h(
        "strong",
        pause.subject === "tool" ? t("This tool is paused") : t("Its receptor {name} is paused", { name: pause.name }),
      ),
      h("p", joined([pause.reason, ago(pause.since)], " · ")),
      pause.subject !== "tool" &&
        h("p.muted", prose(t("End the pause with `reach resume {name}`.", { name: pause.name }))),
    ),
  circuit_open &&
    banner(
      "bad",
      "alert",
      h("strong", t("The breaker is open")),
      h("p", t("The tool has failed so often that it is being given a rest.")),
    ),
];

/** @param {ToolRow} tool */
export function pauseButton({ name, pause }) {
  const isPaused = pause?.subject === "tool";
  const label = isPaused ? t("Resume") : t("Pause");
  const onclick = () => {
    const reason = h("input", { autocomplete: "off" });
    ask({
      title: isPaused ? t("Resume {tool}?", { tool: name }) : t("Pause {tool}?", { tool: name }),
      content: isPaused
        ? h("p", t("Agents can call it again at once."))
        : [
            h("p", t("Its calls are denied until it is resumed. Held calls stay held.")),
            field(t("Reason (optional)"), reason),
          ],
      action: label,
      isGrave: !isPaused,
      async work() {
        await post(path`tools/${name}/${isPaused ? "resume" : "pause"}`, { reason: reason.value.trim() || undefined });
        toast(isPaused ? t("Resumed") : t("Paused"));
        redraw("page");
      },
    });
  };
  // The gateway reports one pause, so behind a receptor's pause the tool's own could not be seen.
  return (
    (!pause || isPaused) && h("button.button", { id: "pause", onclick }, icon(isPaused ? "playground" : "pause"), label)
  );
}
