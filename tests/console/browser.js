// Headless Chromium. Each test has a profile of its own, and fails if the console misbehaves in it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after } from "node:test";

import { chromium } from "playwright-core";

import { isProxied } from "./deployment.js";

/** Only a test that fails waits this long. */
const PATIENCE_MS = 30_000;

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  // The provider's own pages ask for a web font. Nothing may leave the machine.
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"],
});
after(() => browser.close());

/** Opens a page of the console. A script error, a breach of the content policy or an outside request fails the test. */
export async function visit(t, url, options) {
  const context = await browser.newContext({
    locale: "en-GB",
    reducedMotion: "reduce",
    ignoreHTTPSErrors: isProxied,
    ...options,
  });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const faults = [];
  const isOurs = (address) => address.startsWith(`${new URL(url).origin}/`);
  const note = (fault) => isOurs(page.url()) && faults.push(fault);
  await page.exposeFunction("noteFault", note);
  await page.addInitScript(() =>
    addEventListener("securitypolicyviolation", (event) => window.noteFault(`breach of ${event.violatedDirective}`)),
  );
  page.on("pageerror", (error) => note(error.stack));
  page.on("request", (request) => request.isNavigationRequest() || isOurs(request.url()) || note(request.url()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

export async function submitKey(page, key) {
  await page.locator("#key").fill(key);
  await page.keyboard.press("Enter");
}

/** The same, once the person with this key has signed in. */
export async function visitAs(t, key, url, options) {
  const page = await visit(t, url, options);
  await submitKey(page, key);
  await page.locator("#main h1").waitFor();
  return page;
}

/** Opens another tab of the same browser as `page`. */
export async function newTab(page, url) {
  const tab = await page.context().newPage();
  await tab.goto(url);
  return tab;
}

export const PHONE = { viewport: { width: 390, height: 844 } };

/** How many pixels the page is wider than its window. */
export const excessWidth = (page) => page.locator("html").evaluate((root) => root.scrollWidth - root.clientWidth);

export const button = (place, name) => place.getByRole("button", { name, exact: true });
export const link = (place, name) => place.getByRole("link", { name, exact: true });
export const region = (place, name) => place.getByRole("region", { name, exact: true });

/** Waits until `place` shows the text. */
export const sees = (place, text) => place.getByText(text).filter({ visible: true }).first().waitFor();

/** Waits for the page with this heading. */
export const arrives = (page, name) => page.getByRole("heading", { level: 1, name, exact: true }).waitFor();

export const hasFocus = (locator) => locator.evaluate((element) => element === document.activeElement);

/** Goes through the pages of the OpenID provider. */
export async function signInAtProvider(page, user) {
  await page.locator("[name=login]").fill(user);
  await page.locator("[name=password]").fill("any");
  await button(page, "Sign-in").click();
  await button(page, "Continue").click();
}
