// Who gets into the console, and what guards a session.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { startProvider } from "../clients/provider.js";
import { assertEnds, listen, until } from "../project.js";
import { arrives, button, link, newTab, sees, signInAtProvider, submitKey, visit, visitAs } from "./browser.js";
import { underPath } from "./deployment.js";
import { openShop } from "./shop.js";

const statusOf = (page, path) => page.evaluate(async (path) => (await fetch(`console/api/${path}`)).status, path);

/** Gives a way to ask later what the gateway answers to the cookie that `page` has now. */
async function keepCookie(shop, page) {
  const { name, value } = (await page.context().cookies()).find(({ name }) => name === "reach_session");
  return async () => (await fetch(`${shop.url}/console/api/inbox`, { headers: { cookie: `${name}=${value}` } })).status;
}

async function freePort(t) {
  const { server, port } = await listen(t);
  await once(server.close(), "close");
  return port;
}

test("only a person's key signs in, and signing out ends the session at the gateway", async (t) => {
  const shop = await openShop(t);
  const page = await visit(t, shop.url);
  await submitKey(page, "guess");
  await sees(page, "This key is not valid.");
  await submitKey(page, "app");
  await sees(page, "Only a person can sign in.");
  assert.equal(await statusOf(page, "inbox"), 401);

  await submitKey(page, "lead");
  await arrives(page, "Overview");
  await page.reload();
  await arrives(page, "Overview");

  const [{ name, value }] = await page.context().cookies();
  const withOldCookie = () => fetch(`${shop.url}/console/api/inbox`, { headers: { cookie: `${name}=${value}` } });
  assert.equal((await withOldCookie()).status, 200);
  await button(page, "Sign out").click();
  await arrives(page, "Sign in to Agent-Reach");
  assert.equal((await withOldCookie()).status, 401);
});

test("a person who is no admin has only the inbox, and loses it with their key", async (t) => {
  const shop = await openShop(t);
  const page = await visitAs(t, "clerk", `${shop.url}/#/calls`);
  await arrives(page, "Approvals");
  assert.deepEqual(await page.getByRole("navigation").getByRole("link").allInnerTexts(), ["Approvals"]);
  for (const path of ["overview", "findings", "calls", "tools", "tools/api__refund", "callers"]) {
    assert.equal(await statusOf(page, path), 403, path);
  }

  await shop.reach(["key", "revoke", "clerk"]);
  await sees(page, "Your session has ended.");
});

test("scripts cannot read the cookie, and the cookie alone decides nothing", async (t) => {
  const shop = await openShop(t);
  const held = await shop.refund("A1");
  const page = await visitAs(t, "lead", shop.url);
  const [{ name, value, httpOnly, sameSite }] = await page.context().cookies();
  assert.deepEqual({ httpOnly, sameSite }, { httpOnly: true, sameSite: "Strict" });
  const policy = (await fetch(shop.url)).headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);

  const cookie = `${name}=${value}`;
  const { csrf } = await (await fetch(`${shop.url}/console/api/session`, { headers: { cookie } })).json();
  const approve = (root, headers) =>
    fetch(`${shop.url}/${root}/calls/${held.call_id}/approve`, {
      method: "POST",
      headers: { cookie, "content-type": "application/json", ...headers },
      body: "{}",
    });
  for (const headers of [{}, { "reach-csrf": "guess" }, { "reach-csrf": csrf, origin: "https://other.example" }]) {
    assert.equal((await approve("console/api", headers)).status, 403, JSON.stringify(headers));
  }
  assert.equal((await approve("v1", { "reach-csrf": csrf })).status, 401);
  assert.deepEqual(shop.sent, []);
  assertEnds(await (await approve("console/api", { "reach-csrf": csrf })).json(), "success");
});

test("behind HTTPS, the cookie is Secure", async (t) => {
  const port = await freePort(t);
  await openShop(t, { listen: `127.0.0.1:${port}`, public_url: "https://reach.example" });
  const headers = { "content-type": "application/json", "reach-csrf": "any" };
  const answer = await fetch(`http://127.0.0.1:${port}/console/api/session`, {
    method: "POST",
    headers,
    body: '{"key":"lead"}',
  });
  assert.match(answer.headers.get("set-cookie"), /; Secure/);
});

/** A shop at which staff sign in through a provider. That is another site, so a strict cookie is held back on the way home. */
async function openShopWithProvider(t) {
  const site = await startProvider(t);
  const address = await underPath(t);
  const redirect_uris = [`${address.public_url}/console/oidc/callback`];
  site.open([{ client_id: "console", client_secret: "s3cret", redirect_uris }]);
  const staff = {
    issuer: site.url,
    audience: "console",
    kind: "person",
    roles: ["desk"],
    console: { client_secret: { env: "SECRET" } },
  };
  return openShop(t, { ...address, issuers: { staff } }, { SECRET: "s3cret" });
}

test("under a path, an OpenID provider signs a person in, and they land on the call that they came for", async (t) => {
  const shop = await openShopWithProvider(t);
  const held = await shop.refund("A1");

  const page = await visit(t, held.approval.url);
  await link(page, "Continue with staff").click();
  await link(page, "[ Cancel ]").click();
  await sees(page, "The sign-in was refused.");

  await link(page, "Continue with staff").click();
  await signInAtProvider(page, "u7");
  await sees(page, "staff/u7");
  assert.equal(page.url(), held.approval.url);
  await button(page, "Approve").click();
  await sees(page.getByRole("article"), "The call succeeded.");
  assert.equal(shop.sent.length, 1);

  await page.goto(shop.url);
  await arrives(page, "Approvals");
});

test("one person signs in on two tabs: both work, and the replaced session ends", async (t) => {
  const shop = await openShop(t);
  const first = await visit(t, `${shop.url}/#/playground`);
  const second = await newTab(first, shop.url);
  await second.locator("#key").waitFor();
  await submitKey(first, "lead");
  await first.getByRole("searchbox").fill("refund money");
  const withFirstCookie = await keepCookie(shop, first);
  await submitKey(second, "lead");
  await arrives(second, "Overview");
  assert.equal(await withFirstCookie(), 401);

  await button(first, "Search").click();
  await sees(first, "api__refund");
  const withSecondCookie = await keepCookie(shop, second);
  await button(first, "Sign out").click();
  await sees(second, "Your session has ended.");
  assert.equal(await withSecondCookie(), 401);
});

test("a tab follows another person's sign-in, and keeps nothing of the first", async (t) => {
  const people = {
    lead: { key: { env: "LEAD" }, roles: ["operations"] },
    boss: { key: { env: "BOSS" }, roles: ["operations"] },
  };
  const shop = await openShop(t, { people }, { BOSS: "boss" });
  const first = await visit(t, `${shop.url}/#/playground`);
  const second = await newTab(first, shop.url);
  await second.locator("#key").waitFor();
  await submitKey(first, "lead");
  await first.getByRole("searchbox").fill("a private draft");
  await submitKey(second, "boss");

  await sees(first.locator(".person"), "boss");
  assert.equal(await first.getByRole("searchbox").inputValue(), "");
});

test("two tabs can be at the provider at once, and each return ends the session before it", async (t) => {
  const shop = await openShopWithProvider(t);
  const first = await visit(t, shop.url);
  const second = await newTab(first, shop.url);
  const third = await newTab(first, shop.url);
  await link(first, "Continue with staff").click();
  await link(second, "Continue with staff").click();
  await second.locator("[name=login]").waitFor();
  await submitKey(third, "clerk");
  await arrives(third, "Approvals");
  const withKeysCookie = await keepCookie(shop, third);

  await signInAtProvider(first, "u7");
  await sees(first, "staff/u7");
  assert.equal(await withKeysCookie(), 401);
  await sees(third, "staff/u7");

  const withFirstCookie = await keepCookie(shop, first);
  await second.locator("[name=login]").fill("u7");
  await second.locator("[name=password]").fill("any");
  await button(second, "Sign-in").click();
  await until(async () => {
    if (await button(second, "Continue").isVisible()) await button(second, "Continue").click();
    return second.getByText("staff/u7").isVisible();
  });
  assert.equal(await withFirstCookie(), 401);
  await shop.refund("A1");
  await button(first, "Approve").waitFor();
});
