// What every upstream of the contract does, whatever its protocol.

import { appendFileSync, existsSync, readFileSync } from "node:fs";

export const SECRET = "upstream-secret-4711";

/** The gateway's `limits.reply` in the contract. */
export const REPLY_LIMIT = 64 << 10;

export const OPERATIONS = {
  echo: { level: "read" },
  write: { level: "execute" },
  guarded: { level: "require-confirm" },
  lose: { level: "execute", timeout: "4s" },
  refuse: { level: "execute" },
  hang: { level: "read", timeout: "1500ms" },
  hang_write: { level: "execute", timeout: "1500ms" },
  large: { level: "read" },
  leak: { level: "read" },
  leak_error: { level: "execute" },
};

export const BEARER = { type: "bearer", token: { secret: "key" } };
export const TEXT = { required: ["text"], properties: { text: { type: "string" } } };

export class Refusal extends Error {}

export const effectsIn = (file) =>
  existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(0, -1).map(JSON.parse) : [];

/** Writes are noted in the file `effects`. `credential` is what the gateway has sent. */
export async function act(operation, text, { effects, credential }) {
  if (["write", "guarded", "lose", "hang_write"].includes(operation))
    appendFileSync(effects, `${JSON.stringify(text)}\n`);
  if (operation.startsWith("hang")) await new Promise(() => {});
  if (operation === "refuse") throw new Refusal(`no such order: ${text}`);
  if (operation === "leak_error") throw new Refusal(`bad key ${credential}`);
  return { leak: `key ${credential}`, large: "x".repeat(3 * REPLY_LIMIT) }[operation] ?? text;
}

/** Every operation of the contract, with the keys that `own` gives it. */
export const operations = (own = () => ({})) =>
  Object.entries(OPERATIONS).map(([id, keys]) => ({ id, ...keys, ...own(id) }));
