// Starts the console, and draws the page that the address names.

import { explain } from "./lib/api.js";
import { byId, fill, h } from "./lib/dom.js";
import { t } from "./lib/i18n.js";
import { watchInbox } from "./lib/inbox.js";
import { arrive, returnTo } from "./lib/places.js";
import { currentRoute, onRedraw, redraw, replaceRoute } from "./lib/router.js";
import { sections } from "./lib/sections.js";
import { loadSession, session, takeTarget } from "./lib/session.js";
import { listenForShortcuts } from "./lib/shortcuts.js";
import { approvalPage, approvalsPage } from "./pages/approvals.js";
import { callPage } from "./pages/call.js";
import { callsPage } from "./pages/calls.js";
import { overviewPage } from "./pages/overview.js";
import { playgroundPage } from "./pages/playground.js";
import { signInPage } from "./pages/sign-in.js";
import { toolPage } from "./pages/tool.js";
import { toolsPage } from "./pages/tools.js";
import { markSection, nameTab, shell } from "./parts/shell.js";
import { empty, failure, skeleton } from "./parts/states.js";

/** @import { Page, Route } from "./lib/router.js" */

/** @type {Map<string, Page[]>} Each section's list, and its page for one item. */
const PAGES = new Map([
  ["", [overviewPage]],
  ["approvals", [approvalsPage, approvalPage]],
  ["calls", [callsPage, callPage]],
  ["tools", [toolsPage, toolPage]],
  ["playground", [playgroundPage]],
]);

/** @type {Page} */
const missingPage = async () =>
  empty("search", t("There is no such page"), h("a", { href: "#/" }, t("Go to the start")));

let visit = new AbortController();
/** @type {Route | undefined} */
let shown;

async function drawPage() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  if (!session.person) return;

  const route = currentRoute();
  if (route.section === "sign-in") return replaceRoute("#/");
  const isBarred = !session.person.is_admin && !sections().some(({ name }) => name === route.section);
  if (isBarred) return replaceRoute("#/approvals");

  // The old page stays until the new one is ready, so that a quick answer makes no flicker.
  const main = byId("main");
  main.ariaBusy = "true";
  markSection(route.section);
  const page = PAGES.get(route.section)?.[route.id ? 1 : 0] ?? missingPage;
  const place = arrive(shown, route);
  const content = await page(route, signal, place).catch((error) => failure(explain(error), drawPage));
  if (signal.aborted) return;

  const focused = document.activeElement?.id;
  fill(main, content);
  main.ariaBusy = "false";
  nameTab(main.querySelector("h1")?.textContent);
  if (shown?.section === route.section && shown.id === route.id) {
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  } else if (shown) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
    if (place) returnTo(place);
  }
  shown = route;
}

function drawAll() {
  const focused = document.activeElement?.id;
  const target = session.person && takeTarget();
  if (target) history.replaceState(null, "", target);
  document.querySelector("dialog")?.close();
  fill(byId("app"), session.person ? shell(skeleton()) : signInPage());
  nameTab(session.person ? null : t("Sign in"));
  document.getElementById(focused || "key")?.focus();
  if (!session.person) shown = undefined;
  watchInbox();
  drawPage();
}

async function start() {
  try {
    await loadSession();
    redraw("all");
  } catch (error) {
    fill(byId("app"), h("main.alone", failure(explain(error), start)));
  }
}

onRedraw({ page: drawPage, all: drawAll });
listenForShortcuts();
start();
