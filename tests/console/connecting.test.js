// The pages through which a user connects their own account.

import assert from "node:assert/strict";
import { test } from "node:test";

import { startProvider } from "../clients/provider.js";
import { assertEnds } from "../project.js";
import { arrives, button, excessWidth, link, newTab, PHONE, signInAtProvider, visit } from "./browser.js";
import { underPath } from "./deployment.js";
import { openShop } from "./shop.js";

/** A shop at which each user has an account. `secret` is what the gateway takes for its client's secret. */
async function openShopWithAccounts(t, secret = "s3cret") {
  const site = await startProvider(t);
  const address = await underPath(t);
  const redirect_uris = [`${address.public_url}/connect/callback`];
  site.open([{ client_id: "gateway", client_secret: "s3cret", redirect_uris }]);
  const auth = {
    type: "oauth2",
    grant: "authorization_code",
    authorize_url: `${site.url}/auth`,
    token_url: `${site.url}/token`,
    client_id: "gateway",
    client_secret: { env: "SECRET" },
    scopes: ["openid"],
  };
  const shop = await openShop(t, address, { SECRET: secret }, { auth });
  const read = (user) => shop.ask("get_order", { order_id: "A1" }, { user });
  return { ...shop, read, linkFor: async (user) => (await read(user)).error.url };
}

const nextStep = (page) => page.getByRole("note").innerText();

test("a user who breaks off can try again, and every page has the console's look", async (t) => {
  const shop = await openShopWithAccounts(t);
  const url = await shop.linkFor("u1");
  const page = await visit(t, url, { ...PHONE, colorScheme: "dark" });
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(15, 19, 20)");
  await button(page, "Sign in").click();
  await link(page, "[ Cancel ]").click();
  await arrives(page, "Nothing was connected");
  await link(page, "Try again").click();
  await button(page, "Sign in").click();

  const other = await newTab(page, await shop.linkFor("W".repeat(120)));
  assert.ok((await excessWidth(other)) <= 0);
  await button(other, "Sign in").click();
  await other.locator("[name=login]").waitFor();

  await signInAtProvider(page, "u1");
  await arrives(page, "Your account is connected");
  assertEnds(await shop.read("u1"), "success");
  await page.goto(url);
  await arrives(page, "This link no longer works");
  assert.match(await nextStep(page), /ask again/);
});

test("a sign-in that fails, or began elsewhere, has a next step in Chinese too", async (t) => {
  const shop = await openShopWithAccounts(t, "outdated");
  const page = await visit(t, await shop.linkFor("u1"), { locale: "zh-CN" });
  await button(page, "登录").click();
  await signInAtProvider(page, "u1");
  await arrives(page, "未连接任何账号");
  assert.match(await nextStep(page), /新的链接.*运维人员/);

  await page.goto(`${shop.url}/connect/callback?state=other&code=c`);
  assert.match(await nextStep(page), /同一个浏览器/);
});
