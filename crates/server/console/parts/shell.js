// What surrounds every page: the navigation, the count of waiting calls, and who is signed in.

import { explain } from "../lib/api.js";
import { byId, fill, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { inbox, onInbox } from "../lib/inbox.js";
import { href } from "../lib/router.js";
import { sections } from "../lib/sections.js";
import { session, signOut } from "../lib/session.js";
import { showShortcuts } from "../lib/shortcuts.js";
import { iconButton } from "./controls.js";
import { icon } from "./icons.js";
import { refreshTimes } from "./layout.js";
import { toast } from "./notices.js";
import { preferences } from "./preferences.js";

let pageName = "";

export const logo = () => h("img.logo", { src: "console/icon.svg", alt: "" });

function standing() {
  const tenant = session.person?.led_tenant;
  if (tenant) return t("Lead of {tenant}", { tenant });
  return session.person?.is_admin ? t("Admin") : t("Approver");
}

/** @param {import("../lib/dom.js").Child} content */
export function shell(content) {
  const links = sections().map(({ name, label, symbol }) =>
    h(
      "a",
      { href: href(name), "data-section": name },
      icon(symbol),
      h("span", label),
      name === "approvals" && h("span.count", { id: "count" }),
    ),
  );
  const leave = () => signOut().catch((error) => toast(explain(error)));
  return [
    // A button, since a link to `#main` would be taken for a route.
    h("button.button.skip", { onclick: () => byId("main").focus() }, t("Skip to content")),
    h(
      "header.side",
      h(
        "a.brand",
        { href: "#/" },
        logo(),
        h("span", h("strong", "Agent-Reach"), h("small", `${session.gateway} · ${session.version}`)),
      ),
      h("nav", { "aria-label": t("Pages") }, links),
      h(
        "div.switches",
        preferences(),
        iconButton("keys", t("Keyboard shortcuts"), { id: "keys", onclick: showShortcuts }),
      ),
      h(
        "div.person",
        h("span", h("strong", session.person?.name), h("small", standing())),
        iconButton("leave", t("Sign out"), { onclick: leave }),
      ),
    ),
    h("main.page", { id: "main", tabindex: -1 }, content),
    h("div.offline", { id: "offline", role: "status" }),
  ];
}

/** @param {string} section */
export function markSection(section) {
  for (const link of document.querySelectorAll("[data-section]")) {
    link.ariaCurrent = link.getAttribute("data-section") === section ? "page" : null;
  }
}

/** @param {string | null | undefined} name */
export function nameTab(name) {
  pageName = name ? `${name} · ` : "";
  showInbox();
}

function showInbox() {
  const count = session.person && inbox.count ? `${inbox.count}${inbox.latest?.next ? "+" : ""}` : "";
  document.title = `${count && `(${count}) `}${pageName}Agent-Reach`;
  if (!session.person) return;
  fill(byId("count"), count);
  // Writing the same words again would have a screen reader repeat them.
  const warning = inbox.isStale ? t("The gateway is not answering. Trying again…") : "";
  if (byId("offline").textContent !== warning) fill(byId("offline"), warning);
  refreshTimes();
}

onInbox(showInbox);
