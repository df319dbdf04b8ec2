// From the overview to a call, and what its page tells.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertEnds, until } from "../project.js";
import { arrives, button, link, region, sees, visitAs } from "./browser.js";
import { openShop } from "./shop.js";

test("the overview leads to a failed call and its cause, in which the upstream's markup stays text", async (t) => {
  const shop = await openShop(t);
  for (const order_id of ["A1", "B2", "C3"]) await shop.ask("get_order", { order_id });
  const context = { user: "u1", decision: { words: "Where is my teapot?" } };
  const failed = assertEnds(await shop.ask("get_order", { order_id: "locked" }, context), "UPSTREAM_REJECTED");
  await until(() => shop.isRecorded(failed));

  const page = await visitAs(t, "lead", shop.url);
  const score = region(page, "ReachScore");
  assert.match(await score.innerText(), /0\.90.*Connect rate.*100%.*Success rate.*75%/s);
  await link(score, "The upstream refused the request × 1").click();
  await arrives(page, "Calls");
  await link(page, "api__get_order").click();
  await arrives(page, "api__get_order");
  assert.ok(page.url().endsWith(failed.call_id));

  const cause = await region(page, "Cause").innerText();
  assert.match(cause, /UPSTREAM_REJECTED.*Locked by <img src=.*<b>bold<\/b>/s);
  assert.equal(await page.locator("#main :is(img, b)").count(), 0);
  const story = /u1 said.*Where is my teapot\?.*app called api__get_order.*locked.*An attempt failed.*Failed/s;
  assert.match(await region(page, "Timeline").innerText(), story);
});

test("calls are paged, filtered, and found by a pasted id", async (t) => {
  const shop = await openShop(t);
  const oldest = await shop.ask("get_order", { order_id: "locked" });
  let newest;
  for (let order = 0; order < 52; order++) newest = await shop.ask("get_order", { order_id: `A${order}` });
  await until(() => shop.isRecorded(newest));

  const page = await visitAs(t, "lead", `${shop.url}/#/calls`);
  const rows = page.locator("tbody tr");
  assert.equal(await rows.count(), 50);
  await button(page, "Show older calls").click();
  await sees(rows, "Failed");
  assert.equal(await rows.count(), 53);

  await page.getByLabel("Status").selectOption("failed");
  await until(async () => (await rows.count()) === 1);
  await page.getByRole("searchbox").fill(oldest.call_id);
  await page.keyboard.press("Enter");
  await sees(region(page, "Cause"), "UPSTREAM_REJECTED");
});

test("a figure of the overview leads to all the calls that it counts", async (t) => {
  const shop = await openShop(t);
  assertEnds(await shop.ask("get_order", { order_id: "A1" }), "success");
  assertEnds(await shop.ask("get_order", {}), "INVALID_ARGUMENTS");
  const last = assertEnds(await shop.ask("erase_order", {}), "TOOL_NOT_AVAILABLE");
  await until(() => shop.isRecorded(last));

  const page = await visitAs(t, "lead", shop.url);
  await page.getByRole("link", { name: /^Refused 2/ }).click();
  await arrives(page, "Calls");
  assert.deepEqual(await page.locator("tbody .badge").allInnerTexts(), ["Denied", "Needs input"]);
});

test("a plan is a graph whose steps lead to their calls", async (t) => {
  const shop = await openShop(t);
  const step = (id, order_id, after) => ({ id, tool: "api__get_order", arguments: { order_id }, after });
  const steps = [step("first", "A1", []), step("stuck", "locked", ["first"]), step("last", "B2", ["stuck"])];
  const plan = assertEnds(await (await shop.post("app", "/v1/plans", { steps })).json(), "STEP_FAILED");
  await until(() => shop.isRecorded(plan));

  const page = await visitAs(t, "lead", `${shop.url}/#/calls/${plan.call_id}`);
  const graph = region(page, "Plan");
  assert.match(await graph.innerText(), /first\s+Succeeded.*stuck\s+Failed.*last/s);
  const lefts = await graph.locator(".step").evaluateAll((nodes) => nodes.map((node) => node.offsetLeft));
  assert.ok(lefts[0] < lefts[1] && lefts[1] < lefts[2], String(lefts));
  assert.equal(await graph.locator("svg path").count(), 2);

  await graph.getByRole("link", { name: /^stuck/ }).click();
  await sees(region(page, "Cause"), "UPSTREAM_REJECTED");
  assert.equal(await graph.locator("[aria-current] strong").innerText(), "stuck");
});

test("a hand-off shows the agents that it came through", async (t) => {
  const shop = await openShop(t, { name: "shop" });
  const handOff = {
    call_id: "01a2af0c-20f4-7404-9d77-d4fe57d7dc6f",
    trace_id: "5f44e6c094b74f358cc83daa01b06c9d",
    initiator: "agent://app",
    target: "agent://shop",
    operation: "api__get_order",
    arguments: { order_id: "A1" },
    handoff: 2,
    chain: ["concierge", "app", "shop"],
  };
  const { result } = await (await shop.post("app", "/v1/handoffs", handOff)).json();
  await until(() => shop.isRecorded(assertEnds(result, "success")));

  const page = await visitAs(t, "lead", `${shop.url}/#/calls/${result.call_id}`);
  assert.deepEqual(await region(page, "Hand-offs").getByRole("listitem").allInnerTexts(), handOff.chain);
});
