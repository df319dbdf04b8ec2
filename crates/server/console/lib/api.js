// Requests to the gateway. Addresses are relative, since it may be served under a path.

import { language, t } from "./i18n.js";
import { parseAnswer } from "./json.js";
import { queryString } from "./router.js";

/** @import { Query } from "./router.js" */

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** A connection that hangs must not stop the inbox for good. A POST has no such limit: its call has its own. */
const READ_PATIENCE_MS = 20_000;

/** Set by the session, which itself needs this module. */
export const link = { csrf: "", onSignedOut: () => {} };

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options) {
  const { csrf } = link;
  const headers = { ...options.headers, "reach-locale": language };
  let response, text;
  try {
    response = await fetch(`console/api/${path}`, { ...options, headers });
    text = await response.text();
  } catch {
    throw new ApiError(0, t("The gateway did not answer."));
  }
  if (response.ok) return text ? parseAnswer(text) : null;

  // A late refusal of an earlier session must not end the present one.
  if (response.status === 401 && csrf === link.csrf) link.onSignedOut();
  const isProblem = response.headers.get("content-type")?.includes("problem+json");
  const detail = isProblem && JSON.parse(text).detail;
  throw new ApiError(
    response.status,
    detail || t("The gateway answered with HTTP {status}.", { status: response.status }),
  );
}

/**
 * @param {string} path
 * @param {Query} [query]
 * @returns {Promise<any>}
 */
export const get = (path, query = {}) =>
  request(path + queryString(query), { signal: AbortSignal.timeout(READ_PATIENCE_MS) });

/**
 * @param {string} path
 * @param {object | string} [body] A string is JSON already.
 * @returns {Promise<any>}
 */
export const post = (path, body = {}) =>
  request(path, {
    method: "POST",
    headers: { "content-type": "application/json", "reach-csrf": link.csrf || "sign-in" },
    body: typeof body === "string" ? body : JSON.stringify(body),
  });

/**
 * A path whose values are escaped, as in path`calls/${id}`.
 * @param {TemplateStringsArray} parts
 * @param {string[]} values
 */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/**
 * @param {unknown} error
 * @param {number[]} statuses
 */
export const hasStatus = (error, ...statuses) => error instanceof ApiError && statuses.includes(error.status);

/**
 * What to tell the user of an error.
 * @param {unknown} error
 */
export function explain(error) {
  if (error instanceof ApiError) return error.message;
  reportError(error);
  return t("The console met a fault of its own. Reload the page.");
}
