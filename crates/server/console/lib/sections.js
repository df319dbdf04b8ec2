// The parts of the console that this person has. The gateway checks the same on every request.

import { t } from "./i18n.js";
import { readsRecord, session } from "./session.js";

export function sections() {
  const all = /** @type {const} */ ([
    { name: "", key: "o", symbol: "overview", label: t("Overview") },
    { name: "approvals", key: "a", symbol: "approvals", label: t("Approvals") },
    { name: "calls", key: "c", symbol: "calls", label: t("Calls") },
    { name: "tools", key: "t", symbol: "tools", label: t("Tools") },
    { name: "playground", key: "p", symbol: "playground", label: t("Playground") },
  ]);
  if (session.person?.is_admin) return all;
  return all.filter(({ name }) => name === "approvals" || (name === "calls" && readsRecord()));
}
