// Giving, listing and revoking grants.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertEnds } from "../project.js";
import { button, link, sees, visitAs } from "./browser.js";
import { CHAINED, openDesk } from "./desk.js";

const CONTEXT = { user: "u1", session: "s1" };

test("a grant covers calls like its own until another approver revokes it", async (t) => {
  const desk = await openDesk(t);
  const held = await desk.refund("A1", {}, CONTEXT);
  const page = await visitAs(t, "clerk", held.approval.url);
  await button(page, "Grant…").click();
  await page.getByLabel("For how long").selectOption("8 hours");
  await page.getByRole("dialog").getByLabel("order_id").check();
  await button(page, "Approve and grant").click();
  await sees(page, "The call succeeded.");

  assertEnds(await desk.refund("A1", { amount: 5 }, CONTEXT), "success");
  assertEnds(await desk.refund("B2", {}, CONTEXT), "pending");
  assertEnds(await desk.refund("A1", { amount: 6 }, { ...CONTEXT, session: "s2" }), "pending");

  const other = await visitAs(t, "colleague", desk.inbox);
  await link(other, "Grants").click();
  await button(other, "Revoke").waitFor();
  assert.match(await other.getByRole("article").innerText(), /app for u1.*s1.*order_id A1.*clerk.*in 8 hours/s);
  await button(other, "Revoke").click();
  await sees(other, "Revoked");
  assertEnds(await desk.refund("A1", { amount: 7 }, CONTEXT), "pending");
  assert.deepEqual(desk.refunded(), ["A1", "A1"]);
});

test("a grant is offered only for as long as the settings allow, and only to who could approve alone", async (t) => {
  const desk = await openDesk(t, {}, { grants: { longest: "30m" } });
  const page = await visitAs(t, "clerk", (await desk.refund("A1")).approval.url);
  await button(page, "Grant…").click();
  assert.deepEqual(await page.getByRole("option").allInnerTexts(), ["15 minutes", "30 minutes"]);
  assert.equal(await page.getByLabel("Only in this session").count(), 0);

  const chained = await openDesk(t, CHAINED);
  const other = await visitAs(t, "clerk", (await chained.refund("A1")).approval.url);
  assert.deepEqual(await other.getByRole("article").getByRole("button").allInnerTexts(), [
    "Correct…",
    "Reject",
    "Approve",
  ]);
});
