// What a tenant's lead sees.

import assert from "node:assert/strict";
import { test } from "node:test";

import { arrives, link, region, sees, visitAs } from "./browser.js";
import { openShop, SETTINGS } from "./shop.js";

test("a tenant's lead reads their own calls and plans, and nothing of another tenant's", async (t) => {
  const member = (env, role, tenant) => ({ key: { env }, roles: [role], tenant });
  const settings = {
    tenants: { east: {}, west: {} },
    agents: { app: member("APP", "worker", "east"), rival: member("RIVAL", "worker", "west") },
    people: { ...SETTINGS.people, chief: member("CHIEF", "operations", "east") },
  };
  const shop = await openShop(t, settings, { RIVAL: "rival", CHIEF: "chief" });
  const context = { session: "shared" };
  const read = (order_id) => ({ tool: "api__get_order", arguments: { order_id } });
  const foreign = await (await shop.post("rival", "/v1/calls", { ...read("W1"), context })).json();
  await shop.post("app", "/v1/plans", { steps: [{ id: "look", ...read("E1") }], context });

  const page = await visitAs(t, "chief", `${shop.url}/#/tools`);
  await arrives(page, "Approvals");
  assert.deepEqual(await page.getByRole("navigation").getByRole("link").allInnerTexts(), ["Approvals", "Calls"]);
  await link(page, "Calls").click();
  await sees(page, "The calls of east.");
  assert.deepEqual(await page.locator("tbody a").allInnerTexts(), ["api__get_order", "run_plan"]);

  await link(page, "run_plan").click();
  await sees(region(page, "Plan"), "look");
  assert.equal(await region(page, "In the same trace or session").locator("tbody tr").count(), 1);
  assert.equal(await page.locator('#main a[href^="#/tools"]').count(), 0);
  await page.goto(`${shop.url}/#/calls/${foreign.call_id}`);
  await sees(page, "There is no such call");

  const admin = await visitAs(t, "lead", `${shop.url}/#/calls?tenant=west`);
  assert.match(await admin.locator("tbody").innerText(), /W1/);
  assert.equal(await admin.locator("tbody tr").count(), 1);
});
