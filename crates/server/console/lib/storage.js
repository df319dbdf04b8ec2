// What the browser remembers. A browser that refuses storage still gets a console.

/** @typedef {"localStorage" | "sessionStorage"} Place */

/**
 * @param {Place} place
 * @param {string} name
 */
export function recall(place, name) {
  try {
    return window[place].getItem(`reach.${name}`);
  } catch {
    return null;
  }
}

/**
 * @param {Place} place
 * @param {string} name
 * @param {string | null} value Null forgets it.
 */
export function remember(place, name, value) {
  try {
    if (value === null) window[place].removeItem(`reach.${name}`);
    else window[place].setItem(`reach.${name}`, value);
  } catch {
    // The choice then lasts until the page is closed.
  }
}
