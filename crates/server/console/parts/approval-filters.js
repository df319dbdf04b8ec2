// The inbox's views, search and filters. All of them are in the address.

import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { go, hrefWith } from "../lib/router.js";
import { wording } from "../lib/terms.js";
import { optionsOf, searchBox, select } from "./controls.js";
import { filterChip, showFilterDialog, textFilter } from "./filters.js";

/** @import { Terms } from "../lib/terms.js" */
/** @typedef {Record<string, string>} Filter */

/** @type {Terms} */
const VIEWS = { "": ["My turn"], all: ["All"], grants: ["Grants"] };

/** @type {Terms} */
const STATES = { held: ["Held"], in_doubt: ["In doubt"] };

/** @type {Terms} */
const FILTERS = { state: ["Status"], tool: ["Tool"], caller: ["Caller"], user: ["User"] };

/** @param {Filter} changes Another list begins at its first page. */
const hrefFromStart = (changes) => hrefWith({ ...changes, after: "" });

/** @param {Filter} query The part of the address that narrows the list. */
export const filterOf = (query) =>
  Object.fromEntries(
    Object.entries(query).filter(([name, value]) => value && (name === "search" || Object.hasOwn(FILTERS, name))),
  );

/** @param {Filter} query */
export function viewSwitch({ view }) {
  const chosen = Object.hasOwn(VIEWS, view) ? view : "";
  const links = optionsOf(VIEWS).map(([name, label]) =>
    h(
      "a",
      { id: `view-${name}`, href: hrefFromStart({ view: name }), "aria-current": name === chosen && "true" },
      label,
    ),
  );
  return h("div.segments", { role: "group", "aria-label": t("View") }, links);
}

/** @param {Filter} filter */
function askForFilters(filter) {
  const controls = Object.keys(FILTERS).map((name) =>
    name === "state"
      ? select({ name }, [["", t("Any status")], ...optionsOf(STATES)], filter.state)
      : textFilter(name, filter[name]),
  );
  showFilterDialog(FILTERS, controls, (values) => go(hrefFromStart(values)));
}

/** @param {Filter} filter */
export function filterBar(filter) {
  const box = searchBox(t("Search these calls"), { id: "inbox-search", value: filter.search });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    go(hrefFromStart({ search: box.value.trim() }));
  };
  const chips = optionsOf(FILTERS)
    .filter(([name]) => filter[name])
    .map(([name, label]) =>
      filterChip(hrefFromStart({ [name]: "" }), [
        h("span.muted", label),
        h("span", name === "state" ? wording(STATES, filter.state) : filter[name]),
      ]),
    );
  return [
    h(
      "div.toolbar",
      h("form", { role: "search", onsubmit }, box),
      h("button.button", { id: "filters", onclick: () => askForFilters(filter) }, t("Filters")),
    ),
    chips.length > 0 && h("div.row", chips),
  ];
}
