// Looks at processes that a test's own programs have named.

import { existsSync, readFileSync } from "node:fs";

/** One that has ended and waits to be reaped does not count. */
export function isAlive(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export const pidsIn = (file) => (existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(0, -1) : []);
