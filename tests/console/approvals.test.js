// The inbox.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertEnds } from "../project.js";
import { arrives, button, hasFocus, sees, visitAs } from "./browser.js";
import { MARKUP, openShop } from "./shop.js";

const cardOf = (page, order) => page.getByRole("article").filter({ hasText: order });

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
  assert.deepEqual((await page.locator(".fields dd").allTextContents()).sort(), shown.sort());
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
