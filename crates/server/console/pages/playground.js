// Search and dry runs as any caller, and real calls as oneself.

import { explain, get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { isObjectText, splice } from "../lib/json.js";
import { currentRoute, hrefWith } from "../lib/router.js";
import { session } from "../lib/session.js";
import { attempt, field, problemLine, searchBox, select } from "../parts/controls.js";
import { ask } from "../parts/dialog.js";
import { pageHead, panel } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { hitList, rehearsalPanel, resultPanel } from "../parts/trial.js";
import { codeBlock } from "../parts/values.js";

/** @import { Found, Hit, Rehearsal, Result, Schema } from "../lib/types.js" */

/** @type {Record<string, unknown>} */
const BLANKS = { integer: 0, number: 0, boolean: false, array: [], object: {} };

/** @type {Record<string, string>} What was typed, for a person who looks at a call and comes back. */
const draft = {};

/** @type {{ found?: Found, rehearsal?: Rehearsal, result?: Result }} What was answered to the present caller, likewise. */
let answers = {};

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
  const hits = h("div.hits", { "aria-live": "polite" });

  function draw() {
    const { found } = answers;
    fill(hits, found ? hitList(found, choose) : empty("search", t("See which tools an agent would find")));
  }

  async function search() {
    // An answer that comes after a change of caller goes where nobody looks any more.
    const own = answers;
    own.found = await post("search", { query: box.value, as: caller() });
    draw();
  }

  /** @param {boolean} searchesAgain */
  function refresh(searchesAgain) {
    draw();
    fill(problem);
    if (searchesAgain && box.value) search().catch((error) => fill(problem, explain(error)));
  }

  draw();
  const onsubmit = attempt(problem, search);
  const form = h("form.toolbar", { role: "search", onsubmit }, h("div", box), h("button.button", t("Search")));
  return { element: panel(t("Find a tool"), [form, problem, hits]), refresh };
}

/** @param {string} tool The one that the address asks to try. */
async function begin(tool) {
  if (tool !== draft.tool) {
    const { input_schema } = await get(path`tools/${tool}`);
    Object.assign(draft, { tool, arguments: outline(input_schema) });
    answers = { found: answers.found };
  }
  // It leaves the address, or coming back would begin again and drop what has been typed since.
  if (currentRoute().query.tool === tool) history.replaceState(history.state, "", hrefWith({ tool: "" }));
}

/** @type {import("../lib/router.js").Page} */
export async function playgroundPage({ query }) {
  /** @type {{ callers: { name: string, kind: string }[] }} */
  const { callers } = await get("callers");
  if (query.tool) await begin(query.tool);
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
    select({ onchange: changeCaller }, options, others.find(({ kind }) => kind === "agent")?.name ?? me),
  );
  const tool = drafted("tool", h("input.mono", { required: true, autocomplete: "off", spellcheck: "false" }));
  const given = drafted("arguments", h("textarea.mono", { rows: 7, spellcheck: "false", placeholder: "{}" }));
  const context = drafted(
    "context",
    h("textarea.mono", { rows: 1, spellcheck: "false", placeholder: '{"user": "u1"}' }),
  );
  const [problem, answer, hint] = [problemLine(), h("div", { "aria-live": "polite" }), h("small")];

  function drawAnswer() {
    const { rehearsal, result } = answers;
    fill(answer, rehearsal && rehearsalPanel(rehearsal), result && resultPanel(result));
  }

  /** @param {Promise<{ rehearsal?: Rehearsal, result?: Result }>} coming */
  async function show(coming) {
    const own = answers;
    const { rehearsal, result } = await coming;
    Object.assign(own, { rehearsal, result });
    drawAnswer();
    // It is below the form, and so may be out of sight.
    answer.scrollIntoView({ block: "nearest" });
  }

  async function rehearse() {
    const typed = { arguments: jsonOf(given), context: jsonOf(context) };
    if (!form.reportValidity()) return;
    const request = splice({ as: caller.value, tool: tool.value.trim() }, typed);
    await show(post("dry-runs", request).then((rehearsal) => ({ rehearsal })));
  }

  /** Nothing that one caller was answered stays under another's name. A real call is never made again. */
  function changeCaller() {
    const { found, rehearsal } = answers;
    answers = {};
    showCaller();
    drawAnswer();
    fill(problem);
    finder.refresh(Boolean(found));
    if (rehearsal) rehearse().catch((error) => fill(problem, explain(error)));
  }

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
      work: () => show(post("calls", splice({ tool: name }, { arguments: typed })).then((result) => ({ result }))),
    });
  }

  /** @param {Hit} hit */
  function choose(hit) {
    draft.tool = tool.value = hit.name;
    draft.arguments = given.value = outline(hit.tool.inputSchema, hit.arguments);
    answers.rehearsal = undefined;
    answers.result = undefined;
    drawAnswer();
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
    { novalidate: true, onsubmit: attempt(problem, rehearse) },
    field(t("Tool"), tool),
    field(t("Arguments (JSON)"), given),
    field(t("Context of a dry run (JSON, optional)"), context),
    problem,
    h("div.row", h("button.button.primary", t("Dry run")), real),
    hint,
  );
  const finder = searchPanel(() => (caller.value === me ? undefined : caller.value), choose);
  showCaller();
  drawAnswer();
  return [
    pageHead(t("Playground"), {
      note: t("See what an agent would find, and what the gateway would do."),
      actions: h("label.row", h("span.muted", t("Act as")), caller),
    }),
    h("div.halves.ragged", finder.element, h("div.stack", panel(t("Try a call"), form), answer)),
  ];
}
