// Who is signed in.

import { get, link, post } from "./api.js";
import { currentRoute, redraw } from "./router.js";
import { recall, remember } from "./storage.js";

/** @type {import("./types.js").Session & { hasEnded: boolean }} */
export const session = { person: null, issuers: [], gateway: "", version: "", hasEnded: false };

/** @param {import("./types.js").Session} answer */
function adopt(answer) {
  Object.assign(session, answer, { person: answer.person ?? null, hasEnded: false });
  link.csrf = answer.csrf ?? "";
}

export const loadSession = async () => adopt(await get("session"));

/** @param {string} key */
export async function signIn(key) {
  adopt(await post("session", { key }));
  redraw("all");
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

link.onSignedOut = () => {
  if (!session.person) return;
  Object.assign(session, { person: null, hasEnded: true });
  redraw("all");
};
