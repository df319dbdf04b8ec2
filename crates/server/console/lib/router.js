// The address after `#` names the page and holds its filters, so that every view can be linked to.

/** @import { Child } from "./dom.js" */
/** @import { Place } from "./places.js" */
/** @typedef {Record<string, string | number | null | undefined>} Query */
/** @typedef {{ section: string, id: string, query: Record<string, string> }} Route */
/** @typedef {(route: Route, leaving: AbortSignal, place?: Place) => Promise<Child>} Page */

let painters = { page: () => {}, all: () => {} };

/** @returns {Route} */
export function currentRoute() {
  const [, section = "", id = "", search = ""] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)(.*)/) ?? [];
  const query = Object.fromEntries(new URLSearchParams(search));
  try {
    return { section, id: decodeURIComponent(id), query };
  } catch {
    return { section, id, query };
  }
}

/** @param {Query} query Empty values are left out. */
export function queryString(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value || value === 0 ? [[name, String(value)]] : []));
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/**
 * @param {string} section
 * @param {string} [id]
 * @param {Query} [query]
 */
export const href = (section, id = "", query = {}) =>
  `#/${section}${id && `/${encodeURIComponent(id)}`}${queryString(query)}`;

/** @param {Query} changes The present address, with these. */
export function hrefWith(changes) {
  const { section, id, query } = currentRoute();
  return href(section, id, { ...query, ...changes });
}

/** @param {string} hash */
export function go(hash) {
  if (hash === location.hash) redraw("page");
  else location.hash = hash;
}

/** @param {string} hash Goes there, and leaves no step for the back button. */
export const replaceRoute = (hash) => location.replace(hash);

/** @param {"page" | "all"} what */
export const redraw = (what) => painters[what]();

/** @param {typeof painters} given */
export function onRedraw(given) {
  painters = given;
  addEventListener("hashchange", () => redraw("page"));
}
