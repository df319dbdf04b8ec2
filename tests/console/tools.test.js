// What an admin does to tools: pausing, rolling out and trying them.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertEnds, until } from "../project.js";
import { arrives, button, excessWidth, link, PHONE, region, sees, visitAs } from "./browser.js";
import { MARKUP, OPERATIONS, openShop } from "./shop.js";

test("a tool shows its contract, and a pause stops its calls until it is resumed", async (t) => {
  const shop = await openShop(t);
  const page = await visitAs(t, "lead", `${shop.url}/#/tools`);
  const dialog = page.getByRole("dialog");
  await page.getByRole("searchbox").fill("fetch");
  assert.equal(await page.locator("tbody tr").count(), 1);
  await link(page, "api__get_order").click();
  assert.match(await region(page, "Contract").innerText(), /where an order is.*order_id.*string.*required/s);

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

test("a rollout without an error limit changes its stage, and opens again at the share that it has", async (t) => {
  const shop = await openShop(t);
  const page = await visitAs(t, "lead", `${shop.url}/#/tools/api__get_order`);
  const panel = region(page, "Rollout");
  const dialog = page.getByRole("dialog");
  await button(panel, "Start a rollout").click();
  await button(dialog, "Apply").click();
  await button(panel, "Change stage").click();
  await dialog.getByRole("combobox", { name: "Stage" }).selectOption("percent");

  for (const share of ["0", "12.5"]) {
    await dialog.getByLabel("Share of users (%)").fill(share);
    await button(dialog, "Apply").click();
    await sees(panel, `${share}%`);
    await button(panel, "Change stage").click();
    assert.equal(await dialog.getByLabel("Share of users (%)").inputValue(), share);
  }
});

test("a version that everyone gets shows its own contract and level, and there is a way back to the base", async (t) => {
  const versions = { v2: { path: "/v2/refunds" }, v3: { description: "Refund without asking.", level: "execute" } };
  const shop = await openShop(t, {}, {}, { operations: [{ ...OPERATIONS[1], versions }] });
  for (const version of ["v2", "v3"]) await shop.reach(["rollout", "set", "api__refund", version, "--everyone"]);
  const page = await visitAs(t, "lead", `${shop.url}/#/tools`);
  await until(async () => {
    await page.reload();
    return /without asking.*Runs at once/s.test(await page.locator("tbody").innerText());
  });
  await link(page, "api__refund").click();
  assert.match(await region(page, "Contract").innerText(), /Version v3.*without asking/s);
  await sees(page.locator(".page-head"), "Runs at once");

  await button(page, "Return to the base").click();
  await button(page.getByRole("dialog"), "Return to the base").click();
  await sees(region(page, "Contract"), "Refund money for an order.");
  await sees(page.locator(".page-head"), "Needs approval");
  await sees(region(page, "Rollout"), "Everyone gets the base version.");
  assertEnds(await shop.refund("A1"), "pending");
});

test("a contract has whole names, types and drawn Markdown on a phone, and its HTML stays text", async (t) => {
  const name = "secret_scanning_push_protection_enabled_for_new_repositories";
  const description = [
    "Updates an [organization](https://docs.example/orgs_(all)), [not this](javascript:alert(1)).",
    "",
    "> [!WARNING]",
    "> Needs the **`admin:org`** scope.",
    "",
    "- one_two_three",
    `- ${MARKUP}`,
  ].join("\n");
  const label = { type: "object", required: ["color"], properties: { color: { enum: ["red", "blue"] } } };
  const properties = {
    [name]: { type: "boolean", description },
    title: { oneOf: [{ type: "string" }, { type: "integer" }] },
    labels: { type: "array", items: { anyOf: [{ type: "string" }, label] } },
  };
  const operations = [{ id: "update", description, method: "POST", path: "/orgs", parameters: { properties } }];
  const shop = await openShop(t, {}, {}, { operations });
  const page = await visitAs(t, "lead", `${shop.url}/#/tools`, PHONE);
  assert.match(await page.locator("tbody small").textContent(), /^Updates an organization, not this\. · WARNING Needs/);

  await link(page, "api__update").click();
  const contract = region(page, "Contract");
  await contract.getByText("Fields: 1").click();
  await sees(contract, "color");
  const text = await contract.innerText();
  assert.match(
    text,
    /boolean.*title\s+string \| integer.*labels\s+\(string \| object\)\[\].*color\s+string\s+required/s,
  );
  assert.ok(text.includes(MARKUP) && text.includes("one_two_three"));
  assert.doesNotMatch(text, /\*\*|\]\(|`/);
  const targets = await contract.getByRole("link").evaluateAll((links) => links.map(({ href }) => href));
  assert.deepEqual([...new Set(targets)], ["https://docs.example/orgs_(all)"]);
  assert.equal(await contract.locator("img, b").count(), 0);
  const { x, width } = await contract.getByText(name).boundingBox();
  assert.ok(x + width < PHONE.viewport.width);
  assert.ok((await contract.locator("dd .markdown").boundingBox()).width > 300);
  assert.ok((await excessWidth(page)) <= 0);
});

test("the playground answers anew for another caller, and keeps what was typed over a visit to a call", async (t) => {
  const agents = { app: { key: { env: "APP" }, roles: ["worker"] }, idle: { key: { env: "IDLE" }, roles: ["desk"] } };
  const shop = await openShop(t, { agents }, { IDLE: "idle" });
  const page = await visitAs(t, "lead", `${shop.url}/#/playground?tool=api__refund`);
  const tool = page.getByRole("textbox", { name: "Tool" });
  const given = page.getByLabel("Arguments (JSON)");
  await tool.fill("api__get_order");
  await given.fill('{"order_id": "A1"}');
  await page.getByRole("searchbox").fill("refund money");
  await button(page, "Search").click();
  await button(page, "Dry run").click();
  await sees(region(page, "Find a tool"), "api__refund");
  await sees(page, "Would run");

  await page.getByLabel("Act as").selectOption("idle");
  await sees(region(page, "Find a tool"), "No tool matches");
  await sees(page, "Would be denied");

  await page.getByLabel("Act as").selectOption("lead");
  await sees(page, "Would run");
  await button(page, "Call for real").click();
  await button(page.getByRole("dialog"), "Call").click();
  await link(page, "Open the call").click();
  await arrives(page, "api__get_order");
  await page.goBack();
  await link(page, "Open the call").waitFor();
  assert.deepEqual([await tool.inputValue(), await given.inputValue()], ["api__get_order", '{"order_id": "A1"}']);
  assert.equal(shop.sent.length, 1);
});
