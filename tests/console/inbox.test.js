// Finding calls in the inbox, and deciding several at once.

import assert from "node:assert/strict";
import { test } from "node:test";

import { button, link, sees, visitAs } from "./browser.js";
import { CHAINED, LOOKED_UP, cardOf, openDesk } from "./desk.js";

/** Waits until the page has exactly so many cards. */
const lists = (page, count) => page.waitForFunction((n) => document.querySelectorAll("article").length === n, count);

test("the inbox has pages, a search and filters, all in the address, and a badge that does not guess", async (t) => {
  const desk = await openDesk(t);
  for (let n = 1; n <= 27; n++) await desk.refund(`No-${n}-`, {}, { user: n % 9 ? "u1" : "u2" });
  const page = await visitAs(t, "clerk", desk.inbox);
  await lists(page, 25);
  await sees(page.getByRole("navigation"), "25+");
  await link(page, "Next page").click();
  await lists(page, 2);
  await page.reload();
  await cardOf(page, "No-27-").waitFor();

  await page.getByRole("searchbox").fill("no-3-");
  await page.keyboard.press("Enter");
  await lists(page, 1);
  assert.match(page.url(), /approvals\?search=no-3-$/);

  await page.goto(desk.inbox);
  await lists(page, 25);
  await button(page, "Filters").click();
  await page.getByLabel("User").fill("u2");
  await button(page, "Apply").click();
  await lists(page, 3);
  await sees(page.getByRole("navigation"), "25+");
  await desk.refund("No-28-", {}, { user: "u2" });
  await lists(page, 4);
  await page.goto(`${desk.inbox}?state=in_doubt`);
  await sees(page, "No call matches these filters");
});

test("calls that wait for others do not hide the one whose turn it is", async (t) => {
  const desk = await openDesk(t, CHAINED);
  for (let n = 1; n <= 26; n++) await desk.refund(`No-${n}-`);
  await desk.decide("clerk", "approve", await desk.refund("A1"));
  const page = await visitAs(t, "teller", desk.inbox);
  await lists(page, 1);
  await page.getByRole("navigation").getByText("1", { exact: true }).waitFor();
  await button(page, "Approve").click();
  await sees(page, "The call succeeded.");
  assert.deepEqual(desk.refunded(), ["A1"]);
});

test("several calls are decided as the confirmation listed them, and each says what came of it", async (t) => {
  const desk = await openDesk(t, LOOKED_UP);
  const calls = {};
  for (const order of ["A1", "B2", "C3", "D4"]) calls[order] = await desk.refund(order);
  const page = await visitAs(t, "clerk", desk.inbox);
  await page.getByLabel("Select all").check();
  await cardOf(page, "D4").getByRole("checkbox").uncheck();
  await button(page, "Approve…").click();
  const dialog = page.getByRole("dialog");
  const entries = dialog.getByRole("listitem");
  assert.equal(await entries.count(), 3);

  await desk.decide("colleague", "reject", calls.B2);
  desk.order.total = 80;
  await desk.decide("colleague", "approve", calls.C3);
  await sees(cardOf(page, "C3"), "This call has changed.");
  desk.order.total = 100;
  assert.deepEqual(desk.refunded(), []);
  await button(dialog, "Approve").click();
  await button(dialog, "Done").waitFor();
  const [first, second, third] = await entries.allInnerTexts();
  assert.match(first, /A1.*The call succeeded/s);
  assert.match(second, /B2.*Yours did not count\. colleague rejected/s);
  assert.match(third, /C3.*Yours did not count\. This call has changed/s);
  await button(dialog, "Done").click();

  await page.getByLabel("Select all").check();
  await button(page, "Reject…").click();
  await dialog.getByLabel("Reason").fill("Out of policy");
  await button(dialog, "Reject").click();
  await button(dialog, "Done").click();
  for (const order of ["C3", "D4"]) await sees(cardOf(page, order), /clerk rejected it.*Out of policy/);
  assert.deepEqual(desk.refunded(), ["A1"]);
});
