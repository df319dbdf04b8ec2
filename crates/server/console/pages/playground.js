// Search and dry runs as any caller, and real calls as oneself.

import { get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { isObjectText, splice } from "../lib/json.js";
import { session } from "../lib/session.js";
import { attempt, field, problemLine, searchBox, select } from "../parts/controls.js";
import { ask } from "../parts/dialog.js";
import { pageHead, panel } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { hitList, rehearsalPanel, resultPanel } from "../parts/trial.js";
import { codeBlock } from "../parts/values.js";

/** @import { Hit, Schema } from "../lib/types.js" */

/** @type {Record<string, unknown>} */
const BLANKS = { integer: 0, number: 0, boolean: false, array: [], object: {} };

/** @type {Record<string, string>} What was typed, for a person who looks at a call and comes back. */
const draft = {};

/**
 * The required arguments, to be filled in.
 * @param {Schema} [schema]
 * @param {object} [given]
 */
function outline({ required = [], properties = {} } = {}, given = {}) {
  const blank = (/** @type {Schema} */ member = {}) =>
    member.default ?? member.enum?.[0] ?? BLANKS[String(member.type)] ?? "";
  return JSON.stringify(
    { ...Object.fromEntries(required.map((key) => [key, blank(properties[key])])), ...given },
    null,
    2,
  );
}

/**
 * @template {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control
 * @param {string} name
 * @param {Control} control
 */
function drafted(name, control) {
  control.value = draft[name] ?? control.value;
  control.addEventListener("input", () => (draft[name] = control.value));
  return control;
}

/** @param {HTMLTextAreaElement} area */
function jsonOf(area) {
  const text = area.value.trim() || "{}";
  area.setCustomValidity(isObjectText(text) ? "" : t("This must be a JSON object."));
  return text;
}

/**
 * @param {() => string | undefined} caller
 * @param {(hit: Hit) => void} choose
 */
function searchPanel(caller, choose) {
  const box = drafted("query", searchBox(t("What would a user ask?"), { required: true }));
  const problem = problemLine();
  const hits = h("div.hits", { "aria-live": "polite" }, empty("search", t("See which tools an agent would find")));
  const onsubmit = attempt(problem, async () =>
    fill(hits, hitList(await post("search", { query: box.value, as: caller() }), choose)),
  );
  return panel(t("Find a tool"), [
    h("form.toolbar", { role: "search", onsubmit }, h("div", box), h("button.button", t("Search"))),
    problem,
    hits,
  ]);
}

/** @type {import("../lib/router.js").Page} */
export async function playgroundPage({ query }) {
  /** @type {{ callers: { name: string, kind: string }[] }} */
  const { callers } = await get("callers");
  if (query.tool && query.tool !== draft.tool) {
    const { input_schema } = await get(path`tools/${query.tool}`);
    Object.assign(draft, { tool: query.tool, arguments: outline(input_schema) });
  }
  const me = session.person?.name ?? "";
  const others = callers.filter(({ name }) => name !== me);
  const options = [
    ...others.map(({ name, kind }) => [
      name,
      kind === "agent" ? t("{name} (agent)", { name }) : t("{name} (person)", { name }),
    ]),
    [me, t("{name} (you)", { name: me })],
  ];
  const caller = drafted(
    "caller",
    select({ onchange: showCaller }, options, others.find(({ kind }) => kind === "agent")?.name ?? me),
  );
  const tool = drafted("tool", h("input.mono", { required: true, autocomplete: "off", spellcheck: "false" }));
  const given = drafted("arguments", h("textarea.mono", { rows: 7, spellcheck: "false", placeholder: "{}" }));
  const context = drafted(
    "context",
    h("textarea.mono", { rows: 1, spellcheck: "false", placeholder: '{"user": "u1"}' }),
  );
  const [problem, answer, hint] = [problemLine(), h("div", { "aria-live": "polite" }), h("small")];

  /** @param {HTMLElement} result It is below the form, and so may be out of sight. */
  function show(result) {
    fill(answer, result);
    result.scrollIntoView({ block: "nearest" });
  }

  const dryRun = attempt(problem, async () => {
    const typed = { arguments: jsonOf(given), context: jsonOf(context) };
    if (!form.reportValidity()) return;
    show(rehearsalPanel(await post("dry-runs", splice({ as: caller.value, tool: tool.value.trim() }, typed))));
  });

  function call() {
    const [name, typed] = [tool.value.trim(), jsonOf(given)];
    context.setCustomValidity("");
    if (!form.reportValidity()) return;
    ask({
      title: t("Call {tool} for real?", { tool: name }),
      content: [
        h("p", t("It is made and recorded as {name}, and may change the upstream system.", { name: me })),
        codeBlock(typed),
      ],
      action: t("Call"),
      work: async () => show(resultPanel(await post("calls", splice({ tool: name }, { arguments: typed })))),
    });
  }

  /** @param {Hit} hit */
  function choose(hit) {
    draft.tool = tool.value = hit.name;
    draft.arguments = given.value = outline(hit.tool.inputSchema, hit.arguments);
    fill(answer);
    given.focus();
  }

  function showCaller() {
    real.disabled = caller.value !== me;
    fill(
      hint,
      real.disabled
        ? t("A dry run sends only lookups. Real calls are made only as yourself.")
        : t("A dry run sends only lookups."),
    );
  }

  const real = h("button.button", { type: "button", onclick: call }, t("Call for real"));
  const form = h(
    "form.stack",
    { novalidate: true, onsubmit: dryRun },
    field(t("Tool"), tool),
    field(t("Arguments (JSON)"), given),
    field(t("Context of a dry run (JSON, optional)"), context),
    problem,
    h("div.row", h("button.button.primary", t("Dry run")), real),
    hint,
  );
  showCaller();
  return [
    pageHead(t("Playground"), {
      note: t("See what an agent would find, and what the gateway would do."),
      actions: h("label.row", h("span.muted", t("Act as")), caller),
    }),
    h(
      "div.halves.ragged",
      searchPanel(() => (caller.value === me ? undefined : caller.value), choose),
      h("div.stack", panel(t("Try a call"), form), answer),
    ),
  ];
}
