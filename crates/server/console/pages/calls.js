// The record of calls. Its filters are in the address.

import { get, hasStatus, path } from "../lib/api.js";
import { add, fill, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { go, href, hrefWith } from "../lib/router.js";
import { CODES, PERIODS, STATUSES, wording } from "../lib/terms.js";
import { callColumns } from "../parts/call-table.js";
import { attempt, field, optionsOf, problemLine, refreshButton, searchBox, select } from "../parts/controls.js";
import { ask } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { pageHead } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { rows, table } from "../parts/table.js";

/** @import { Terms } from "../lib/terms.js" */
/** @typedef {Record<string, string>} Filter */
/** @typedef {{ calls: import("../lib/types.js").Call[], next?: number }} Batch */

/** @type {Terms} The filters that have no menu of their own. */
const FILTERS = {
  tool: ["Tool"],
  receptor: ["Receptor"],
  version: ["Version"],
  caller: ["Caller"],
  user: ["User"],
  scene: ["Scene"],
  session: ["Session"],
  trace_id: ["Trace"],
  code: ["Cause"],
};

/** @type {Terms} The last two are what the overview counts. */
const STATUS_CHOICES = { ...STATUSES, "failed,unknown": ["Errors"], "denied,needs_input": ["Refused"] };

/**
 * Where an id leads, since a person who pastes one seldom knows its kind.
 * @param {string} id
 */
async function locate(id) {
  const absent = (/** @type {unknown} */ error) => (hasStatus(error, 400, 404) ? null : Promise.reject(error));
  for (const name of ["trace_id", "session", "user", "tool", "caller"]) {
    if ((await get("calls", { [name]: id }).catch(absent))?.calls.length) return href("calls", "", { [name]: id });
  }
  return (await get(path`calls/${id}`).catch(absent)) && href("calls", id);
}

/** @param {Filter} filter */
function askForFilters(filter) {
  const controls = Object.keys(FILTERS).map((name) =>
    name === "code"
      ? select({ name }, [["", t("Any cause")], ...optionsOf(CODES)], filter.code)
      : h("input", { name, value: filter[name], autocomplete: "off", spellcheck: "false" }),
  );
  ask({
    title: t("Filters"),
    content: h(
      "div.pair",
      controls.map((control) => field(wording(FILTERS, control.name), control)),
    ),
    action: t("Apply"),
    work: async () => go(hrefWith(Object.fromEntries(controls.map(({ name, value }) => [name, value.trim()])))),
  });
}

/** @param {Filter} filter */
function toolbar(filter) {
  const problem = problemLine();
  const box = searchBox(t("Call id, trace, session or user"), { required: true });
  const onsubmit = attempt(problem, async () => {
    const place = box.value.trim() && (await locate(box.value.trim()));
    if (place) go(place);
    else fill(problem, t("No call matches that."));
  });
  /** @type {(name: string, label: string, all: string, terms: Terms) => HTMLElement} */
  const menu = (name, label, all, terms) =>
    select(
      { id: name, "aria-label": label, onchange: (event) => go(hrefWith({ [name]: event.target.value })) },
      [["", all], ...optionsOf(terms)],
      filter[name],
    );
  const chips = optionsOf(FILTERS)
    .filter(([name]) => filter[name])
    .map(([name, label]) =>
      h(
        "a.chip",
        { href: hrefWith({ [name]: "" }), title: t("Remove this filter") },
        h("span.muted", label),
        h("span", filter[name]),
        icon("cross"),
      ),
    );
  return [
    h(
      "div.toolbar",
      h("form", { role: "search", onsubmit }, box),
      menu("status", t("Status"), t("Any status"), STATUS_CHOICES),
      menu("period", t("Period"), t("Any time"), PERIODS),
      h("button.button", { id: "filters", onclick: () => askForFilters(filter) }, t("Filters")),
    ),
    problem,
    chips.length > 0 && h("div.row", chips),
  ];
}

/**
 * @param {Filter} filter
 * @param {Batch} first
 */
function listing(filter, { calls, next }) {
  const columns = callColumns();
  const list = table(columns, calls);
  const problem = problemLine();
  const onclick = attempt(problem, async () => {
    /** @type {Batch} */
    const batch = await get("calls", { ...filter, before: next });
    const added = rows(columns, batch.calls);
    add(list.tBodies[0], added);
    added[0]?.querySelector("a")?.focus({ preventScroll: true });
    next = batch.next;
    more.hidden = next == null;
  });
  const more = h("button.button.more", { onclick, hidden: next == null }, t("Show older calls"));
  return [h("div.panel.flush", list), problem, more];
}

/** @type {import("../lib/router.js").Page} */
export async function callsPage({ query }) {
  const filter = Object.fromEntries(
    Object.entries(query).filter(([name]) => Object.hasOwn(FILTERS, name) || name === "status" || name === "period"),
  );
  /** @type {Batch} */
  const first = await get("calls", filter);
  const nothing = Object.keys(filter).length
    ? empty("search", t("No call matches these filters"), h("a", { href: href("calls") }, t("Clear the filters")))
    : empty("calls", t("No calls yet"), h("a", { href: href("playground") }, t("Try a call in the playground")));
  return [
    pageHead(t("Calls"), { actions: refreshButton() }),
    toolbar(filter),
    first.calls.length ? listing(filter, first) : h("div.panel", nothing),
  ];
}
