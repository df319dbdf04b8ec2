// A call's story, from the user's words to the agent's reply.

import { h, joined } from "../lib/dom.js";
import { clock, duration, number, percent } from "../lib/format.js";
import { sentence, t } from "../lib/i18n.js";
import { translated } from "../lib/phrases.js";
import { CODES, OUTCOMES, outcomeOf, toneOf, wording } from "../lib/terms.js";
import { icon } from "./icons.js";
import { fold } from "./layout.js";
import { isSuspect, originList } from "./origins.js";
import { differenceList, questionList, repairList } from "./outcome.js";
import { fields, jsonBlock, name, prose, quote } from "./values.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Text } from "../lib/i18n.js" */
/** @import { Tone } from "../lib/terms.js" */
/** @import { Moment } from "../lib/types.js" */
/** @typedef {{ title: Child, body?: Child, tone?: Tone, symbol?: import("./icons.js").IconName }} Telling */

/** Arguments of more characters are folded, or they would push the rest of the story out of sight. */
const LONG = 300;

/** @type {import("../lib/terms.js").Terms} */
const RATINGS = {
  good: ["{person} rated the answer as good", "good"],
  bad: ["{person} rated the answer as bad", "bad"],
};

/** @param {unknown} value It may be kept as its digits. */
const figure = (value) => Number(JSON.stringify(value));

/** @param {string[] | undefined} texts */
const textList = (texts) =>
  !!texts?.length &&
  h(
    "ul.list",
    texts.map((text) => h("li", prose(translated(text)))),
  );

/** @param {any} candidate A name, a search hit, or whatever else an agent chose to record. */
function candidateName(candidate) {
  const label = candidate?.name ?? candidate?.tool ?? candidate;
  const score = figure(candidate?.score ?? "none");
  return [
    h("code", typeof label === "string" ? label : JSON.stringify(label)),
    !isNaN(score) && ` ${number(score, { maximumFractionDigits: 2 })}`,
  ];
}

/** @type {(title: Text, tone: Tone, symbol: Telling["symbol"]) => (moment: Moment) => Telling} */
const decision =
  (title, tone, symbol) =>
  ({ by, text }) => ({
    title: sentence(title, { person: name(by ?? t("Somebody")) }),
    body: text && quote(text),
    tone,
    symbol,
  });

/** @param {string | undefined} rule */
const byRule = (rule) => rule && h("p.muted", sentence("Rule {rule}", { rule: name(rule) }));

/** @type {Record<string, (moment: Moment) => Telling>} */
const KINDS = {
  said: ({ by, text }) => ({
    title: by ? sentence("{user} said", { user: name(by) }) : t("The user said"),
    body: text && quote(text),
    symbol: "speech",
  }),
  chose: ({ text, data }) => ({
    title: sentence("The model chose {tool}", { tool: h("code", text) }),
    body: [
      data?.confidence != null && h("p.muted", t("Confidence {share}", { share: percent(figure(data.confidence)) })),
      !!data?.candidates?.length &&
        h("p.muted", sentence("Candidates: {tools}", { tools: joined(data.candidates.map(candidateName), " · ") })),
      textList(data?.reasons),
    ],
  }),
  received: ({ by, text, data }) => ({
    title: sentence("{caller} called {tool}", { caller: name(by), tool: h("code", text) }),
    body: JSON.stringify(data ?? null).length > LONG ? fold(t("Arguments"), () => jsonBlock(data)) : fields(data),
    symbol: "next",
  }),
  repaired: ({ data }) => ({ title: t("Arguments were repaired"), body: repairList(data ?? []), tone: "info" }),
  traced: ({ data }) => ({
    title: t("Where the values came from"),
    body: originList(data ?? []),
    tone: data?.some(isSuspect) ? "warn" : "plain",
  }),
  asked: ({ data }) => ({ title: t("The gateway asked for more"), body: questionList(data ?? []), tone: "warn" }),
  authorized: ({ text }) => ({ title: t("Allowed by policy"), body: byRule(text), symbol: "check" }),
  held: ({ text }) => ({ title: t("Held for approval"), body: byRule(text), tone: "info", symbol: "pause" }),
  approved: decision("{person} approved", "good", "check"),
  rejected: decision("{person} rejected it", "warn", "cross"),
  corrected: decision("{person} corrected the arguments", "info", "dot"),
  cancelled: decision("{person} withdrew it", "warn", "cross"),
  took_effect: decision("{person} found that it took effect", "good", "check"),
  no_effect: decision("{person} found that it had no effect", "warn", "cross"),
  refused: decision("{person} tried to decide it, and may not", "warn", "alert"),
  queued: () => ({ title: t("Waited for a place"), symbol: "clock" }),
  attempt: ({ code }) =>
    code
      ? { title: t("An attempt failed"), body: h("p.muted", wording(CODES, code)), tone: "bad", symbol: "cross" }
      : { title: t("Sent to the upstream"), symbol: "next" },
  waiting: () => ({ title: t("Waiting in the background"), tone: "info", symbol: "clock" }),
  ended: ({ text = "", code, data }) => ({
    title: [wording(OUTCOMES, outcomeOf(text, code)), code && [" ", h("code", code)]],
    body: data?.message && h("p.muted", prose(data.message)),
    tone: toneOf(OUTCOMES, outcomeOf(text, code)),
    symbol: text === "success" ? "check" : "alert",
  }),
  replayed: () => ({ title: t("A repeat got the same result, and nothing was sent"), symbol: "refresh" }),
  shadow: ({ text, data }) => ({
    title: sentence("Compared with the shadow {version}", { version: h("code", text) }),
    body: data?.differences?.length
      ? h("figure", h("figcaption", t("It differed in")), differenceList(data.differences))
      : h("p.muted", t("No differences")),
    symbol: "copy",
  }),
  feedback: ({ by, text, data }) => ({
    title: sentence(RATINGS[data?.verdict]?.[0] ?? "{person} gave feedback, without a rating", { person: name(by) }),
    body: [
      text && h("figure", h("figcaption", t("The agent replied")), quote(text)),
      data?.comment && h("p", data.comment),
      data?.expected_tool && h("p.muted", sentence("Expected {tool}", { tool: h("code", data.expected_tool) })),
    ],
    tone: toneOf(RATINGS, data?.verdict),
    symbol: "speech",
  }),
};

/** @type {(moment: Moment) => Telling} A newer gateway may know more kinds. */
const plainly = ({ kind, by, text, data }) => ({
  title: joined([kind, by, text], " · "),
  body: data != null && jsonBlock(data),
});

/** @param {Moment} moment */
function entry(moment) {
  const tell = Object.hasOwn(KINDS, moment.kind) ? KINDS[moment.kind] : plainly;
  const { title, body, tone = "plain", symbol = "dot" } = tell(moment);
  const time = h("time", { datetime: moment.at, title: clock(moment.at, "full") }, clock(moment.at, "second"));
  return h(
    "li",
    h(`span.marker.${tone}`, icon(symbol)),
    h("div", h("header", h("h3", title), h("small", moment.ms != null && `${duration(moment.ms)} · `, time)), body),
  );
}

/** @param {Moment[]} moments */
export const timeline = (moments) => h("ol.timeline", moments.map(entry));
