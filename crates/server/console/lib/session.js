// Who is signed in.

import { get, link, post } from "./api.js";
import { currentRoute, redraw } from "./router.js";
import { recall, remember } from "./storage.js";

/** @type {import("./types.js").Session & { hasEnded: boolean }} */
export const session = { person: null, issuers: [], gateway: "", version: "", hasEnded: false };

/** @type {string | undefined} The person whose drafts and answers this page may hold. */
let owner;

/**
 * Takes over the gateway's word on who is signed in, and says whether the page can go on.
 * @param {import("./types.js").Session} answer
 */
function adopt(answer) {
  const person = answer.person ? JSON.stringify(answer.person) : undefined;
  if (person && owner && person !== owner) {
    // A fresh page, so that nothing of one person is shown under the name or the rights of another.
    location.reload();
    return false;
  }
  owner ??= person;
  Object.assign(session, answer, { person: answer.person ?? null, hasEnded: false });
  link.csrf = answer.csrf ?? "";
  return true;
}

export const loadSession = async () => adopt(await get("session"));

/** Whether this person can read the record, or their tenant's part of it. */
export const readsRecord = () => Boolean(session.person?.is_admin || session.person?.led_tenant);

/** @param {string} key */
export async function signIn(key) {
  if (adopt(await post("session", { key }))) redraw("all");
}

export async function signOut() {
  await post("sign-out");
  // A fresh page, so that the next person finds no draft or answer of this one in memory.
  history.replaceState(null, "", "#/");
  location.reload();
}

/** A provider sends the browser back to the start, so the page that was asked for is kept. */
export function keepTarget() {
  if (currentRoute().section !== "sign-in") remember("sessionStorage", "target", location.hash);
}

export function takeTarget() {
  const target = recall("sessionStorage", "target");
  remember("sessionStorage", "target", null);
  const isAtStart = ["", "sign-in"].includes(currentRoute().section);
  return isAtStart && target?.startsWith("#/") ? target : null;
}

link.recheck = async () => {
  if (!session.person) return false;
  const { csrf } = link;
  /** @type {import("./types.js").Session} */
  const answer = await get("session");
  // A late answer about an earlier session must not end the present one.
  if (!session.person || csrf !== link.csrf) return Boolean(session.person);
  if (answer.person) return adopt(answer);
  Object.assign(session, { person: null, hasEnded: true });
  redraw("all");
  return false;
};
