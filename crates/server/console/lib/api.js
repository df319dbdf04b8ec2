// Requests to the gateway. Addresses are relative, since it may be served under a path.

import { language, t } from "./i18n.js";
import { parseAnswer } from "./json.js";
import { translated } from "./phrases.js";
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

/** Set by the session, which itself needs this module. `recheck` says whether the same person is still signed in. */
export const link = { csrf: "", recheck: async () => false };

/**
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
async function request(path, options) {
  const { csrf } = link;
  const headers = { ...options.headers, "reach-locale": language, "reach-csrf": csrf || "sign-in" };
  let response, text;
  try {
    response = await fetch(`console/api/${path}`, { ...options, headers });
    text = await response.text();
  } catch {
    throw new ApiError(0, t("The gateway did not answer."));
  }
  if (response.ok) return text ? parseAnswer(text) : null;

  // Another tab may have replaced the session. A refused request has done nothing, so it is safe to send again.
  if ([401, 403].includes(response.status) && path !== "session") {
    const isSamePerson = await link.recheck();
    if (isSamePerson && csrf !== link.csrf) return request(path, options);
  }
  const isProblem = response.headers.get("content-type")?.includes("problem+json");
  const detail = isProblem && JSON.parse(text).detail;
  throw new ApiError(
    response.status,
    detail ? translated(detail) : t("The gateway answered with HTTP {status}.", { status: response.status }),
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
    headers: { "content-type": "application/json" },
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
