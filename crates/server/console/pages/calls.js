// The record of calls. Its filters are in the address.

import { get, hasStatus, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { go, href, hrefWith } from "../lib/router.js";
import { session } from "../lib/session.js";
import { CODES, PERIODS, STATUSES } from "../lib/terms.js";
import { callColumns } from "../parts/call-table.js";
import { attempt, optionsOf, problemLine, refreshButton, searchBox, select } from "../parts/controls.js";
import { filterChip, showFilterDialog, textFilter } from "../parts/filters.js";
import { pageHead } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { rows, table } from "../parts/table.js";

/** @import { Terms } from "../lib/terms.js" */
/** @import { Call } from "../lib/types.js" */
/** @typedef {Record<string, string>} Filter */
/** @typedef {{ calls: Call[], next?: number }} Batch */

/** @type {Terms} The filters that have no menu of their own. */
const FILTERS = {
  tool: ["Tool"],
  receptor: ["Receptor"],
  version: ["Version"],
  caller: ["Caller"],
  tenant: ["Tenant"],
  user: ["User"],
  scene: ["Scene"],
  session: ["Session"],
  trace_id: ["Trace"],
  code: ["Cause"],
};

/** @type {Terms} The last two are what the overview counts. */
const STATUS_CHOICES = { ...STATUSES, errors: ["Errors"], refused: ["Refused"] };

/** How many rows further than before a call is sought, when a person comes back from it. */
const NEW_ROWS = 200;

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
  const names = Object.keys(FILTERS).filter((name) => name !== "tenant" || session.person?.is_admin);
  const controls = names.map((name) =>
    name === "code"
      ? select({ name }, [["", t("Any cause")], ...optionsOf(CODES)], filter.code)
      : textFilter(name, filter[name]),
  );
  showFilterDialog(FILTERS, controls, (values) => go(hrefWith(values)));
}

/**
 * @param {string} name The filter that it removes.
 * @param {import("../lib/dom.js").Child} label
 */
const chip = (name, label) => filterChip(hrefWith({ [name]: "" }), label);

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
    .map(([name, label]) => chip(name, [h("span.muted", label), h("span", filter[name])]));
  if (filter.counted) chips.push(chip("counted", h("span", t("Only calls that the figures count"))));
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
 * The latest to arrive first. The record has another order, since it takes reads in batches and calls as they end.
 * @param {Call[]} calls
 */
function byArrival(calls) {
  const arrival = (/** @type {Call} */ call) => Date.parse(call.received_at ?? call.at);
  return calls.toSorted((one, other) => arrival(other) - arrival(one) || (one.call_id < other.call_id ? 1 : -1));
}

/**
 * @param {Filter} filter
 * @param {Batch} loaded
 * @returns {Promise<Batch>} Those, and the next page.
 */
async function withOlder(filter, loaded) {
  /** @type {Batch} */
  const older = await get("calls", { ...filter, before: loaded.next });
  return { calls: [...loaded.calls, ...older.calls], next: older.next };
}

/**
 * The first page, or as many as lead back to `place`.
 * @param {Filter} filter
 * @param {import("../lib/places.js").Place} [place]
 */
async function load(filter, place) {
  /** @type {Batch} */
  let loaded = await get("calls", filter);
  while (place && loaded.next != null) {
    const hasLink = place.top === undefined || loaded.calls.some((call) => href("calls", call.call_id) === place.link);
    if (loaded.calls.length >= place.rows + (hasLink ? 0 : NEW_ROWS)) break;
    loaded = await withOlder(filter, loaded);
  }
  return loaded;
}

/**
 * @param {Filter} filter
 * @param {Batch} loaded
 */
function listing(filter, loaded) {
  const columns = callColumns();
  const list = table(columns, byArrival(loaded.calls));
  const problem = problemLine();
  const onclick = attempt(problem, async () => {
    const earlier = new Set(loaded.calls);
    loaded = await withOlder(filter, loaded);
    const calls = byArrival(loaded.calls);
    const drawn = rows(columns, calls);
    fill(list.tBodies[0], drawn);
    const firstNew = drawn[calls.findIndex((call) => !earlier.has(call))];
    firstNew?.querySelector("a")?.focus({ preventScroll: true });
    more.hidden = loaded.next == null;
  });
  const more = h("button.button.more", { onclick, hidden: loaded.next == null }, t("Show older calls"));
  return [h("div.panel.flush", list), problem, more];
}

/** @type {import("../lib/router.js").Page} */
export async function callsPage({ query }, _leaving, place) {
  const names = [...Object.keys(FILTERS), "status", "period", "counted"];
  const filter = Object.fromEntries(Object.entries(query).filter(([name]) => names.includes(name)));
  const loaded = await load(filter, place);
  const tryOne = session.person?.is_admin && h("a", { href: href("playground") }, t("Try a call in the playground"));
  const nothing = Object.keys(filter).length
    ? empty("search", t("No call matches these filters"), h("a", { href: href("calls") }, t("Clear the filters")))
    : empty("calls", t("No calls yet"), tryOne);
  const tenant = session.person?.led_tenant;
  return [
    pageHead(t("Calls"), { note: tenant && t("The calls of {tenant}.", { tenant }), actions: refreshButton() }),
    toolbar(filter),
    loaded.calls.length || loaded.next != null ? listing(filter, loaded) : h("div.panel", nothing),
  ];
}
