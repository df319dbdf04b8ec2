// Numbers and times, as the reader's language writes them.

import { locale, t } from "./i18n.js";

/** @typedef {number | null | undefined} Figure */

export const NONE = "–";

/**
 * @param {Figure} value
 * @param {Intl.NumberFormatOptions} [options]
 */
export const number = (value, options) => (value == null ? NONE : value.toLocaleString(locale(), options));

/** @param {number} value */
export const compact = (value) => number(value, { notation: "compact", maximumSignificantDigits: 3 });

/**
 * Neither a few failures nor a few successes are rounded away.
 * @param {Figure} rate
 */
export function percent(rate) {
  const shown = rate && rate < 1 ? Math.min(Math.max(rate, 0.001), 0.999) : rate;
  return number(shown, { style: "percent", maximumFractionDigits: 1 });
}

/** @param {Figure} score From 0 to 1, as `reach score` has it. */
export const points = (score) =>
  number(score && score < 1 ? Math.min(score, 0.99) : score, { minimumFractionDigits: 2, maximumFractionDigits: 2 });

/** @param {Figure} ms */
export function duration(ms) {
  if (ms == null) return NONE;
  const rounded = (/** @type {number} */ value) => ({ n: number(value, { maximumSignificantDigits: 3 }) });
  if (ms < 1000) return t("{n} ms", rounded(ms));
  if (ms < 120_000) return t("{n} s", rounded(ms / 1000));
  return ms < 7_200_000 ? t("{n} min", rounded(ms / 60_000)) : t("{n} h", rounded(ms / 3_600_000));
}

/** @type {Record<"day" | "minute" | "second" | "dayAndMinute" | "full", Intl.DateTimeFormatOptions>} */
const STYLES = {
  day: { month: "short", day: "numeric" },
  minute: { timeStyle: "short" },
  second: { timeStyle: "medium" },
  dayAndMinute: { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" },
  full: { dateStyle: "medium", timeStyle: "long" },
};

/**
 * @param {string} at
 * @param {keyof typeof STYLES} style
 */
export const clock = (at, style) => new Date(at).toLocaleString(locale(), { ...STYLES[style], hourCycle: "h23" });

/** @param {string} at */
export function relative(at) {
  const minutes = (Date.parse(at) - Date.now()) / 60_000;
  const words = new Intl.RelativeTimeFormat(locale());
  if (Math.abs(minutes) < 1) return minutes > 0.1 ? t("within a minute") : t("just now");
  if (Math.abs(minutes) < 59.5) return words.format(Math.round(minutes), "minute");
  if (Math.abs(minutes) < 48 * 60) return words.format(Math.round(minutes / 60), "hour");
  return words.format(Math.round(minutes / (24 * 60)), "day");
}
