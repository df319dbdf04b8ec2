// The inbox, and the page of one call in it.

import { get, hasStatus, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { afterEachPoll, readInbox } from "../lib/inbox.js";
import { keepsDigits } from "../lib/json.js";
import { href, hrefWith, queryString } from "../lib/router.js";
import { selectionBar } from "../parts/approval-batch.js";
import { approvalBoard } from "../parts/approval-board.js";
import { filterBar, filterOf, viewSwitch } from "../parts/approval-filters.js";
import { banner, pageHead } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { grantsPage } from "./grants.js";

/** @import { Item } from "../lib/approval-types.js" */
/** @import { Page } from "../lib/router.js" */

const roundingWarning = () =>
  !keepsDigits && banner("warn", "alert", t("This browser rounds long numbers. Update it before you decide a call."));

/** @param {Record<string, string>} query */
function emptyList(query) {
  if (Object.keys(filterOf(query)).length) {
    const unfiltered = h("a", { href: href("approvals", "", { view: query.view }) }, t("Clear the filters"));
    return empty("search", t("No call matches these filters"), unfiltered);
  }
  if (query.after) return empty("check", t("No further calls"));
  const title = query.view === "all" ? t("Nothing is waiting") : t("Nothing is waiting for you");
  return empty("check", title, t("Calls that need a person appear here by themselves."));
}

/** @type {Page} */
async function inboxPage({ query }, leaving) {
  const filter = filterOf(query);
  const wanted = { ...filter, all: query.view === "all" ? "true" : "", after: query.after };
  let latest = await readInbox(wanted);
  const board = approvalBoard(latest.cards, showState);
  const selection = selectionBar(board.cards);
  const clear = h("button.button", { onclick: board.clear }, t("Clear finished"));
  const nothing = h("div.panel", emptyList(query));
  const toTop = () => scrollTo(0, 0);
  const first = query.after && h("a.button", { href: hrefWith({ after: "" }), onclick: toTop }, t("First page"));
  const next = h("a.button", { onclick: toTop }, t("Next page"));

  function showState() {
    clear.disabled = !board.hasFinished();
    nothing.hidden = board.cards().length > 0;
    next.hidden = !latest.next;
    next.href = href("approvals", "", { ...query, after: latest.next });
    selection.refresh();
  }

  showState();
  afterEachPoll(async (mine) => {
    const page = queryString(wanted) ? await readInbox(wanted).catch(() => null) : mine;
    if (page) await board.sync((latest = page));
  }, leaving);
  return h(
    "div.narrow.stack",
    pageHead(t("Approvals")),
    roundingWarning(),
    h("div.views", viewSwitch(query), clear),
    filterBar(filter),
    selection.element,
    nothing,
    board.element,
    h("div.row.end", first, next),
  );
}

/** @type {Page} */
export const approvalsPage = (route, leaving) =>
  route.query.view === "grants" ? grantsPage(route, leaving) : inboxPage(route, leaving);

/** @type {Page} */
export async function approvalPage({ id }, leaving) {
  const head = pageHead(t("Approval"), { back: ["#/approvals", t("All approvals")] });
  /** @type {Item | null} */
  const item = await get(path`inbox/${id}`).catch((error) =>
    hasStatus(error, 403, 404) ? null : Promise.reject(error),
  );
  if (!item) return [head, empty("search", t("There is no such call"), t("It may be too old, or not yours to see."))];

  const board = approvalBoard([item]);
  afterEachPoll(
    (mine) => board.sync({ ...mine, cards: mine.cards.filter(({ call_id }) => call_id === item.call_id) }),
    leaving,
  );
  return h("div.narrow.stack", head, roundingWarning(), board.element);
}
