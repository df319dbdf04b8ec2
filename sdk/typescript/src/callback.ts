// Checks a callback's signature, which follows Standard Webhooks.

import { ReachError } from "./error.js";
import { readJson } from "./json.js";
import type { ActionResult } from "./results.js";

const TOLERANCE_SECONDS = 300;
const ENCODED_SECRET = "whsec_";

/** The news that a call has ended. */
export interface Callback<Data = unknown> {
  /** A callback may arrive twice, and then has the same id. */
  id: string;
  type: "call.ended";
  timestamp: string;
  data: ActionResult<Data>;
}

type ReceivedHeaders = Pick<Headers, "get"> | Record<string, string | string[] | undefined>;

/**
 * The callback in `body`, which must be as it arrived and not yet parsed.
 * Throws a `ReachError` unless it was signed with `secret` within five minutes of now.
 */
export async function verifyCallback<Data = unknown>(
  body: string | Uint8Array | ArrayBuffer,
  headers: ReceivedHeaders,
  secret: string,
): Promise<Callback<Data>> {
  const [text, key] = [textOf(body), await keyOf(secret)];
  const [id, signedAt] = [header(headers, "webhook-id"), header(headers, "webhook-timestamp")];
  const signed = new TextEncoder().encode(`${id}.${signedAt}.${text}`);
  const checks = header(headers, "webhook-signature")
    .split(" ")
    .map((entry) => (entry.startsWith("v1,") ? fromBase64(entry.slice("v1,".length)) : undefined))
    .filter((signature) => signature !== undefined)
    .map((signature) => crypto.subtle.verify("HMAC", key, signature, signed));
  if (!(await Promise.all(checks)).includes(true)) {
    throw new ReachError("The callback's signature does not fit its body and this secret.");
  }
  if (!(Math.abs(Date.now() / 1000 - Number(signedAt)) <= TOLERANCE_SECONDS)) {
    throw new ReachError(
      "The callback was not signed within five minutes of now. It is a replay, or a clock is wrong.",
    );
  }
  const event = readJson(text) as Omit<Callback<Data>, "id" | "type"> & { type: string };
  // Approval notices are signed alike, and hold no result.
  if (event.type !== "call.ended") throw new ReachError(`This is a notice of type ${event.type}, and no callback.`);
  return { ...event, type: event.type, id };
}

function textOf(body: unknown): string {
  if (typeof body === "string") return body;
  if (ArrayBuffer.isView(body) || body instanceof ArrayBuffer) return new TextDecoder().decode(body);
  throw new TypeError("The body must be the text or the bytes that arrived, since those are what is signed.");
}

function keyOf(secret: unknown): Promise<CryptoKey> {
  const text = typeof secret === "string" ? secret : "";
  const bytes = text.startsWith(ENCODED_SECRET)
    ? fromBase64(text.slice(ENCODED_SECRET.length))
    : new TextEncoder().encode(text);
  if (!bytes?.length) throw new TypeError("The secret is missing, or what follows its `whsec_` is no base64.");
  return crypto.subtle.importKey("raw", bytes, { name: "HMAC", hash: "SHA-256" }, false, ["verify"]);
}

function header(headers: ReceivedHeaders, name: string): string {
  const value: unknown =
    typeof headers.get === "function"
      ? headers.get(name)
      : Object.entries(headers).find(([given]) => given.toLowerCase() === name)?.[1];
  const text = Array.isArray(value) ? value.join(" ") : value;
  if (typeof text !== "string") throw new ReachError(`The callback has no \`${name}\` header.`);
  return text;
}

function fromBase64(text: string): Uint8Array<ArrayBuffer> | undefined {
  try {
    return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  } catch {
    return undefined;
  }
}
