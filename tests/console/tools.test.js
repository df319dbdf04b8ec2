// What an admin does to tools: pausing, rolling out and trying them.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertEnds } from "../project.js";
import { arrives, button, link, region, sees, visitAs } from "./browser.js";
import { openShop } from "./shop.js";

test("a tool shows its contract, and a pause stops its calls until it is resumed", async (t) => {
  const shop = await openShop(t);
  const page = await visitAs(t, "lead", `${shop.url}/#/tools`);
  const dialog = page.getByRole("dialog");
  await page.getByRole("searchbox").fill("fetch");
  assert.equal(await page.locator("tbody tr").count(), 1);
  await link(page, "api__get_order").click();
  assert.match(await region(page, "Contract").innerText(), /where an order is.*order_id.*required.*string/s);

  await button(page, "Pause").click();
  await dialog.getByLabel("Reason").fill("Stocktaking");
  await button(dialog, "Pause").click();
  await sees(page, "Stocktaking");
  assertEnds(await shop.ask("get_order", { order_id: "A1" }), "DISABLED");

  await button(page, "Resume").click();
  await button(dialog, "Resume").click();
  await page.getByText("This tool is paused").waitFor({ state: "detached" });
  assertEnds(await shop.ask("get_order", { order_id: "A1" }), "success");
});

test("a version is rolled out to a named user, and rolled back", async (t) => {
  const shop = await openShop(t);
  const servedTo = async (user) => (await shop.ask("get_order", { order_id: "A1" }, { user })).data.served;
  const page = await visitAs(t, "lead", `${shop.url}/#/tools/api__get_order`);
  const [panel, dialog] = [region(page, "Rollout"), page.getByRole("dialog")];
  await button(panel, "Start a rollout").click();
  await dialog.getByRole("combobox", { name: "Stage" }).selectOption("users");
  await dialog.getByRole("textbox", { name: "Named users" }).fill("u1, u3");
  await button(dialog, "Apply").click();
  await sees(panel, "u3");
  assert.deepEqual([await servedTo("u1"), await servedTo("u2")], ["/v2/orders/A1", "/orders/A1"]);

  await button(panel, "Roll back").click();
  await button(dialog, "Roll back").click();
  await sees(panel, "Rolled back");
  assert.equal(await servedTo("u1"), "/orders/A1");
});

test("the playground finds a tool, rehearses an agent's call, and makes a real one only as oneself", async (t) => {
  const shop = await openShop(t);
  const page = await visitAs(t, "lead", `${shop.url}/#/playground`);
  const given = page.getByLabel("Arguments (JSON)");
  await page.getByRole("searchbox").fill("refund money");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: /api__refund/ }).click();
  assert.deepEqual(JSON.parse(await given.inputValue()), { order_id: "", amount: 0 });
  await given.fill('{"order_id": "A1", "amount": 25}');
  await button(page, "Dry run").click();
  assert.match(await region(page, "Result of the dry run").innerText(), /Would be held.*Refund 25 for order A1/s);
  assert.ok(await button(page, "Call for real").isDisabled());
  assert.deepEqual(shop.sent, []);

  await page.getByLabel("Act as").selectOption("lead");
  await page.getByRole("textbox", { name: "Tool" }).fill("api__get_order");
  await given.fill('{"order_id": "A1"}');
  await button(page, "Call for real").click();
  await button(page.getByRole("dialog"), "Call").click();
  await link(region(page, "Result"), "Open the call").click();
  await arrives(page, "api__get_order");
  await sees(region(page, "Timeline"), "lead called");
  assert.deepEqual(shop.sent, [{ url: "/orders/A1", body: "" }]);
});
