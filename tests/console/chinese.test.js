// What the gateway recorded in English is read in Chinese.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";

import { PHRASES } from "../../crates/server/console/lib/zh-phrases.js";
import { button, region, sees, visitAs } from "./browser.js";
import { openShopForPlans, runFailingPlan } from "./plans.js";
import { openShop } from "./shop.js";

const CHINESE = { locale: "zh-CN" };

/** Three English words in a row. */
const ENGLISH = /[a-z]+ [a-z]+ [a-z]+/i;

test("a plan's cause says in Chinese which writes stand", async (t) => {
  const shop = await openShopForPlans(t);
  const plan = await runFailingPlan(shop);
  const page = await visitAs(t, "lead", `${shop.url}/#/calls/${plan.call_id}`, CHINESE);
  assert.match(await region(page, "原因").innerText(), /仍然有效：kept。以下步骤已撤销：pay。/);
  assert.doesNotMatch(await page.locator("#main").innerText(), ENGLISH);

  await button(page, "English").click();
  await sees(region(page, "Cause"), "These writes did happen, and stand: kept.");
});

test("repairs and questions are in Chinese, in the record and in a dry run", async (t) => {
  const shop = await openShop(t);
  const call = await shop.ask("refund", { amount: "25" });
  const page = await visitAs(t, "lead", `${shop.url}/#/calls/${call.call_id}`, CHINESE);
  assert.match(await region(page, "时间线").innerText(), /数字被写成了文本.*缺少必填参数 order_id/s);
  assert.doesNotMatch(await page.locator("#main").innerText(), ENGLISH);

  await page.goto(`${shop.url}/#/playground?tool=api__refund`);
  await page.getByLabel("参数（JSON）").fill('{"amount": "25"}');
  await button(page, "试运行").click();
  const rehearsed = await region(page, "试运行结果").innerText();
  assert.match(rehearsed, /未发送任何请求.*缺少必填参数 order_id.*数字被写成了文本/s);
  assert.doesNotMatch(rehearsed, ENGLISH);
});

test("every phrase that the console translates is still one of the gateway's", () => {
  const crates = new URL("../../crates/", import.meta.url);
  const files = readdirSync(crates, { recursive: true }).filter((file) => /src\/.*\.rs$/.test(file));
  const sources = files.map((file) => readFileSync(new URL(file, crates), "utf8").replaceAll('\\"', '"')).join("\n");
  // Left out are the limits of a schema, which the validator's library words.
  const own = Object.keys(PHRASES).filter((phrase) => !/^the value /.test(phrase));
  const pieces = own.flatMap((phrase) => phrase.split(/\{\w+\}|[`.]/)).map((piece) => piece.trim());
  assert.deepEqual(
    pieces.filter((piece) => !sources.includes(piece)),
    [],
  );
});
