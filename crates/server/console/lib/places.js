// Where a person was on each page that they left, so that going back finds the same filter and the same row.

import { href } from "./router.js";

/** @import { Route } from "./router.js" */
/**
 * `link` is the address that was followed, and `top` is where its link stood in the window.
 * @typedef {{ rows: number, scroll: number, link: string, top?: number }} Place
 */

/** @type {Map<string, Place>} By address, with the one that was left last at the end. */
const places = new Map();

/** @param {string} address */
const linkTo = (address) =>
  /** @type {HTMLElement | null} */ (document.querySelector(`#main a[href="${CSS.escape(address)}"]`));

/** @param {HashChangeEvent} event The old page is still there. */
function leave({ oldURL, newURL }) {
  const address = new URL(oldURL).hash || href("");
  const link = new URL(newURL).hash;
  const rows = document.querySelectorAll("#main tbody tr").length;
  places.delete(address);
  places.set(address, { rows, scroll: scrollY, link, top: linkTo(link)?.getBoundingClientRect().top });
}

/** @param {string} section The address of its list, with the filters that this last had. */
export const lastList = (section) =>
  [...places.keys()].findLast((address) => address.split("?")[0] === href(section)) ?? href(section);

/**
 * Notes a visit, and gives the place to return to if it is a way back: through the history, or from an item to its list.
 * @param {Route | undefined} from
 * @param {Route} to
 */
export function arrive(from, to) {
  const wasVisited = Boolean(history.state?.wasVisited);
  history.replaceState({ wasVisited: true }, "");
  if (!from || (from.section === to.section && from.id === to.id)) return undefined;
  const isUp = from.section === to.section && !to.id;
  return wasVisited || isUp ? places.get(location.hash || href("")) : undefined;
}

/** @param {Place} place It goes by the link that was followed, since new rows may have come above that. */
export function returnTo({ scroll, link, top }) {
  const followed = linkTo(link);
  if (!followed || top === undefined) return scrollTo(0, scroll);
  scrollBy(0, followed.getBoundingClientRect().top - top);
  followed.focus({ preventScroll: true });
}

// The browser would scroll before the page is drawn.
history.scrollRestoration = "manual";
addEventListener("hashchange", leave);
