// Languages, themes and small screens.

import assert from "node:assert/strict";
import { test } from "node:test";

import { until } from "../project.js";
import { arrives, button, excessWidth, PHONE, sees, visitAs } from "./browser.js";
import { openShop } from "./shop.js";

test("the browser's language and theme hold until a person chooses others, which are remembered", async (t) => {
  const shop = await openShop(t);
  await shop.refund("A1");
  const page = await visitAs(t, "lead", `${shop.url}/#/approvals`, { locale: "zh-CN", colorScheme: "dark" });
  const isDark = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
  await arrives(page, "审批");
  await button(page, "批准").waitFor();
  assert.equal(await page.locator("html").getAttribute("lang"), "zh-Hans");
  assert.equal(await isDark(), true);

  await button(page, "主题：跟随系统").click();
  await button(page, "English").click();
  await page.reload();
  await button(page, "Approve").waitFor();
  assert.equal(await isDark(), false);
});

test("no page scrolls sideways on a phone, however long its texts", async (t) => {
  const shop = await openShop(t);
  const long = "W".repeat(120);
  const held = await shop.refund(long, { user: long, session: long, decision: { words: long } });
  const failed = await shop.ask("get_order", { order_id: "locked" }, { user: long, session: long });
  await until(() => shop.isRecorded(failed));

  const page = await visitAs(t, "lead", shop.url, PHONE);
  const pages = [
    ["approvals", "Approvals"],
    ["", "Overview"],
    [`approvals/${held.call_id}`, "Approval"],
    [`calls?user=${long}`, "Calls"],
    [`calls/${failed.call_id}`, "api__get_order"],
    ["tools", "Tools"],
    ["tools/api__get_order", "api__get_order"],
    ["playground", "Playground"],
  ];
  for (const [route, heading] of pages) {
    await page.goto(`${shop.url}/#/${route}`);
    await arrives(page, heading);
    await page.locator(".skeleton").waitFor({ state: "detached" });
    const excess = await excessWidth(page);
    assert.ok(excess <= 0, `#/${route} is ${excess} px too wide`);
  }

  await page.getByRole("navigation").getByText("Approvals").click();
  await button(page, "Approve").click();
  await sees(page.getByRole("article"), "The call succeeded.");
});
