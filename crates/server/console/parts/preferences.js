// The switches for language and theme.

import { h } from "../lib/dom.js";
import { language, switchLanguage, t } from "../lib/i18n.js";
import { redraw } from "../lib/router.js";
import { remember } from "../lib/storage.js";
import { iconButton } from "./controls.js";

/** @returns {HTMLElement} */
function themeSwitch() {
  const { dataset } = document.documentElement;
  const theme = dataset.theme === "light" || dataset.theme === "dark" ? dataset.theme : "system";
  // The first press gives the theme that the system does not have, so that it always shows.
  const order = matchMedia("(prefers-color-scheme: dark)").matches
    ? ["system", "light", "dark"]
    : ["system", "dark", "light"];
  const label = { system: t("Theme: as the system"), light: t("Theme: light"), dark: t("Theme: dark") }[theme];
  const button = iconButton(theme, label, {
    onclick() {
      dataset.theme = order[(order.indexOf(theme) + 1) % order.length];
      remember("localStorage", "theme", dataset.theme);
      const next = themeSwitch();
      button.replaceWith(next);
      next.focus();
    },
  });
  return button;
}

function languageSwitch() {
  const onclick = () => {
    switchLanguage();
    redraw("all");
  };
  const [lang, label] = language === "zh" ? ["en", "English"] : ["zh-Hans", "中文"];
  return h("button.button.quiet", { id: "language", lang, onclick }, label);
}

export const preferences = () => [languageSwitch(), themeSwitch()];
