// A call's card in the inbox.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertEnds } from "../project.js";
import { arrives, button, hasFocus, sees, visitAs } from "./browser.js";
import { CHAINED, LOOKED_UP, cardOf, openDesk, stopPolls } from "./desk.js";
import { MARKUP, openShop } from "./shop.js";

test("a held call's URL leads to its card, and a double click sends the refund once", async (t) => {
  const shop = await openShop(t);
  await shop.refund("B2");
  const held = await shop.refund("A1", { user: "u1", decision: { words: "The teapot came broken." } });
  const page = await visitAs(t, "clerk", held.approval.url);
  const card = page.getByRole("article");
  assert.match(await card.innerText(), /app for u1.*Refund 25 for order A1.*The teapot came broken\./s);
  assert.deepEqual(shop.sent, []);

  await button(card, "Approve").dblclick();
  await sees(card, "The call succeeded.");
  assertEnds(await shop.result(held), "success");
  assert.deepEqual(
    shop.sent.map(({ body }) => JSON.parse(body)),
    [{ order_id: "A1", amount: 25 }],
  );
});

test("the inbox follows other people's work without moving a card or taking the focus", async (t) => {
  const shop = await openShop(t);
  const [other, own] = [await shop.refund("A1"), await shop.refund("B2")];
  const page = await visitAs(t, "clerk", `${shop.url}/#/approvals`);
  const card = cardOf(page, "B2");
  const reason = card.getByLabel("Reason");
  await reason.fill("Refunded by hand");
  const place = await button(card, "Reject").boundingBox();

  await shop.post("lead", `/v1/calls/${other.call_id}/approve`, {});
  await shop.refund("C3");
  await sees(cardOf(page, "A1"), "The call succeeded.");
  await cardOf(page, "C3").waitFor();
  assert.ok(await hasFocus(reason));
  assert.deepEqual(await button(card, "Reject").boundingBox(), place);

  await button(card, "Reject").click();
  await sees(card, "Rejected by a person");
  assert.match(assertEnds(await shop.result(own), "REJECTED").error.message, /Refunded by hand/);
  assert.equal(shop.sent.length, 1);
  await button(page, "Clear finished").click();
  assert.deepEqual(await page.getByRole("article").getByRole("heading").allInnerTexts(), ["Refund 25 for order C3"]);

  await shop.kill();
  await sees(page, "The gateway is not answering.");
});

test("a refund whose answer is lost stays in the inbox until a person settles it", async (t) => {
  const shop = await openShop(t);
  const held = await shop.refund("lost");
  const page = await visitAs(t, "clerk", `${shop.url}/#/approvals`);
  await button(page, "Approve").click();
  await sees(page, "Did this write take effect?");
  assertEnds(await shop.result(held), "OUTCOME_UNKNOWN");

  await button(page, "It took effect").click();
  await sees(page.getByRole("article"), "The call succeeded.");
  assertEnds(await shop.result(held), "success");
  assert.equal(shop.sent.length, 1);
});

test("markup stays text, hidden characters are shown, and numbers keep their digits", async (t) => {
  const shop = await openShop(t);
  const [amount, note] = ["12345678901234567890.10", "to \u202Eabc"];
  const args = `{"order_id":${JSON.stringify(MARKUP)},"amount":${amount},"note":"${note}"}`;
  const held = JSON.parse(await shop.useExactly("refund", args));
  const page = await visitAs(t, "lead", held.approval.url);
  const shown = [MARKUP, amount, "to \\u202Eabc"];
  assert.deepEqual((await page.locator(".fields dd:not(.meaning)").allTextContents()).sort(), shown.sort());
  assert.equal(await page.locator("#main :is(img, b)").count(), 0);

  await page.getByRole("article").getByRole("link").click();
  await arrives(page, "api__refund");
  assert.deepEqual((await page.locator(".fields dd").allTextContents()).sort(), shown);
  assert.equal(await page.locator("#main :is(img, b)").count(), 0);
});

test("the keyboard alone reaches a call and approves it, and no letter decides one", async (t) => {
  const shop = await openShop(t);
  const [first, second] = [await shop.refund("A1"), await shop.refund("B2")];
  const page = await visitAs(t, "lead", shop.url);
  await page.keyboard.press("?");
  await sees(page.getByRole("dialog"), "Next or previous item");
  await page.keyboard.press("Escape");
  await page.keyboard.type("ga");
  await arrives(page, "Approvals");
  await page.keyboard.type("jja");
  assert.ok(await hasFocus(button(cardOf(page, "B2"), "Approve")));
  assertEnds(await shop.result(second), "pending");

  await page.keyboard.press("Enter");
  await sees(cardOf(page, "B2"), "The call succeeded.");
  assert.ok(await hasFocus(cardOf(page, "B2")));
  assertEnds(await shop.result(first), "pending");
});

/** As shortcuts, these would go to the next card's Approve button and press it. */
const STRAY = "just a jar a \n";

test("typing on after a card has ended decides nothing, whatever ended it", async (t) => {
  const desk = await openDesk(t);
  const endings = {
    A1: (call) => desk.decide("colleague", "reject", call),
    B2: (call) => desk.decide("app", "cancel", call),
    C3: (call) => desk.decide("colleague", "approve", call),
  };
  const calls = {};
  for (const order of [...Object.keys(endings), "D4"]) calls[order] = await desk.refund(order);
  const page = await visitAs(t, "clerk", desk.inbox);
  for (const [order, end] of Object.entries(endings)) {
    const reason = cardOf(page, order).getByLabel("Reason");
    await reason.dblclick();
    await end(calls[order]);
    await reason.waitFor({ state: "hidden" });
    await page.keyboard.type(STRAY);
    assert.ok(await hasFocus(cardOf(page, order)));
  }

  await page.keyboard.press("Escape");
  await page.keyboard.type("ja");
  assert.ok(await hasFocus(button(cardOf(page, "D4"), "Approve")));
  assert.deepEqual(desk.refunded(), ["C3"]);
});

test("typing on after a card has expired or the page was redrawn decides nothing", async (t) => {
  const rules = [{ when: "args.amount > 100", approve: "brief" }];
  const desk = await openDesk(t, { rules }, { chains: { brief: { steps: [{ role: "desk" }], expiry: "6s" } } });
  const page = await visitAs(t, "clerk", desk.inbox);
  await desk.refund("A1", { amount: 500 });
  await desk.refund("B2");
  await page.reload();
  await cardOf(page, "A1").getByLabel("Reason").fill("Not");
  await sees(page, "The approval lapsed");
  await page.keyboard.type(STRAY);
  assert.ok(await hasFocus(cardOf(page, "A1")));

  await page.getByRole("searchbox").click();
  await page.evaluate(() => (location.hash = "#/approvals?view=grants"));
  await sees(page, "No grant is in force");
  await page.keyboard.type("?ga");
  assert.equal(await page.getByRole("dialog").count(), 0);
  assert.match(page.url(), /view=grants$/);
  assert.deepEqual(desk.refunded(), []);
});

test("an outsider sees nothing, and before their turn a person sees no secret and can only reject", async (t) => {
  const desk = await openDesk(t, CHAINED);
  const held = await desk.refund("A1", { card: "4111-2222" }, { decision: { words: "It came broken." } });
  const outsider = await visitAs(t, "bystander", `${desk.inbox}?view=all`);
  await sees(outsider, "Nothing is waiting");
  await outsider.goto(held.approval.url);
  await sees(outsider, "There is no such call");

  const page = await visitAs(t, "teller", desk.inbox);
  await sees(page, "Nothing is waiting for you");
  await page.getByRole("link", { name: "All" }).click();
  const card = cardOf(page, "A1");
  await sees(card, "Waiting for somebody else to decide.");
  assert.doesNotMatch(await card.innerText(), /4111|broken/);
  assert.deepEqual(await card.getByRole("button").allInnerTexts(), ["Reject"]);

  const other = await desk.refund("B2", { card: "4111-3333" });
  await sees(cardOf(page, "B2"), "Waiting for somebody else to decide.");
  await desk.decide("clerk", "approve", other);
  await sees(cardOf(page, "B2"), "4111-3333");
  await button(card, "Reject").click();
  await sees(card, "teller rejected it");
  assert.deepEqual(desk.refunded(), []);
});

test("a rejection or a settlement that comes too late says so, and who was first", async (t) => {
  const desk = await openDesk(t);
  const [held, lost] = [await desk.refund("A1"), await desk.refund("lost")];
  await desk.decide("colleague", "approve", lost);
  const page = await visitAs(t, "clerk", desk.inbox);
  await stopPolls(page);
  await sees(page, "The gateway is not answering.");
  await desk.decide("colleague", "approve", held);
  await desk.decide("colleague", "settle", lost, { took_effect: true });

  await button(cardOf(page, "A1"), "Reject").click();
  await sees(cardOf(page, "A1"), "Yours did not count. colleague approved this call.");
  await button(page, "It had no effect").click();
  await sees(cardOf(page, "lost"), "Yours did not count. colleague said that it took effect.");
  assert.deepEqual(desk.refunded(), ["lost", "A1"]);
});

test("a failed approval's error goes once a colleague's succeeds", async (t) => {
  const desk = await openDesk(t, LOOKED_UP);
  const held = await desk.refund("A1");
  const page = await visitAs(t, "clerk", desk.inbox);
  desk.order.isDown = true;
  await button(page, "Approve").click();
  await sees(page, "still held");

  desk.order.isDown = false;
  await desk.decide("colleague", "approve", held);
  await sees(cardOf(page, "A1"), "The call succeeded.");
  assert.doesNotMatch(await cardOf(page, "A1").innerText(), /still held/);
  assert.deepEqual(desk.refunded(), ["A1"]);
});

test("a decided call's link shows what was done and by whom, in the reader's language", async (t) => {
  const desk = await openDesk(t);
  const held = await desk.refund("A1", {}, { user: "u1" });
  await desk.decide("colleague", "approve", held, { reason: "Checked the photo", arguments: { amount: 20 } });
  const page = await visitAs(t, "clerk", held.approval.url);
  const story = /amount 20\. Asked by app for u1.*colleague corrected.*colleague approved.*Checked the photo/s;
  assert.match(await page.getByRole("article").innerText(), story);

  await button(page, "中文").click();
  await sees(page, "colleague 已批准");
  assert.match(
    await page.getByRole("article").getByRole("heading").innerText(),
    /^Refund money[^A]*A1(?!.*Asked).*发起/,
  );
});

test("a changed call is redrawn and unselected, and only the edition that is shown is approved", async (t) => {
  const desk = await openDesk(t, { ...LOOKED_UP, ...CHAINED });
  const held = await desk.refund("A1");
  await desk.decide("colleague", "approve", held);
  const page = await visitAs(t, "clerk", `${desk.inbox}?view=all`);
  const card = cardOf(page, "A1");
  await card.getByRole("checkbox").check();
  await card.getByLabel("Reason").fill("Fine");
  desk.order.total = 80;
  await desk.decide("teller", "approve", held);
  await sees(card, "This call has changed. Read it again.");
  assert.match(await card.innerText(), /Refund 25 of 80.*colleague approved · lapsed/s);
  assert.equal(await card.getByRole("checkbox").isChecked(), false);
  assert.ok(await hasFocus(card.getByLabel("Reason")));

  await stopPolls(page);
  await sees(page, "The gateway is not answering.");
  desk.order.total = 60;
  await desk.decide("colleague", "approve", held, { edition: 1 });
  await button(card, "Approve").click();
  await sees(card, "Yours did not count.");
  await sees(card, "Refund 25 of 60");
  await button(card, "Approve").click();
  await sees(card, "clerk approved");
  await desk.decide("teller", "approve", held, { edition: 2 });
  assert.deepEqual(desk.refunded(), ["A1"]);
});

test("a card describes its tool and arguments, and says that it is a step, escalated or paused", async (t) => {
  const desk = await openDesk(t, CHAINED, { escalate: { after: "1s", to: "others" } });
  const steps = [{ id: "repay", tool: "api__refund", arguments: { order_id: "A1", amount: 25 } }];
  await desk.post("app", "/v1/plans", { steps });
  const page = await visitAs(t, "clerk", desk.inbox);
  const card = cardOf(page, "A1");
  await sees(card, "Escalated to others");
  assert.match(await card.innerText(), /It cannot be undone\..*Step repay of a plan.*The order's number\./s);
  assert.equal(await button(card, "Correct…").count(), 0);

  await desk.reach(["pause", "api__refund", "--reason", "Payments are down."]);
  await sees(card, "Payments are down.");
  assert.ok(await button(card, "Approve").isDisabled());
  assert.ok(await button(card, "Reject").isVisible());
});

test("a correction is checked, keeps its digits and its text, and is what the shop gets", async (t) => {
  const desk = await openDesk(t);
  const held = await desk.refund("A1", { note: "Broken", card: "4111" });
  const page = await visitAs(t, "clerk", held.approval.url);
  await button(page, "Correct…").click();
  const dialog = page.getByRole("dialog");
  const submit = () => button(dialog, "Correct and approve").click();
  await submit();
  await sees(dialog, "Nothing has been changed.");
  await dialog.getByLabel("amount").fill("0");
  await submit();
  await sees(dialog.getByRole("alert"), "amount");
  assert.deepEqual(desk.bodies, []);

  await dialog.getByLabel("amount").fill("12345678901234567890.10");
  await dialog.getByLabel("note").fill("1.50");
  await dialog.getByLabel("card").fill("");
  await submit();
  await sees(page, "The call succeeded.");
  await sees(page, "25 → 12345678901234567890.10");
  assert.equal(desk.bodies.length, 1);
  assert.match(desk.bodies[0], /"amount":12345678901234567890\.10[,}]/);
  assert.deepEqual({ ...JSON.parse(desk.bodies[0]), amount: 0 }, { order_id: "A1", amount: 0, note: "1.50" });
});
