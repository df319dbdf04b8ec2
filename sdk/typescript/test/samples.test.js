// The samples of the manual and the readme are checked against the package's types, and then run.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { before, test } from "node:test";
import { fileURLToPath } from "node:url";
import { format } from "node:util";

import { ReachAPI } from "agent-reach-gateway";
import ts from "typescript";

import { listen } from "../../../tests/project.js";
import { scriptedModel } from "./model.js";
import { openShop } from "./shop.js";

const BUILD = new URL("../build/", import.meta.url);
const PAGES = { manual: "../../../docs/typescript.md", readme: "../README.md" };

/** What the samples leave to their reader. */
const GIVEN = `
declare const model: import("ai").LanguageModel;
declare function askUser(question: string): Promise<boolean>;
declare function tellApprover(url: string): Promise<void>;
`;

/** A page's samples, as one module. */
function samplesOf(page) {
  const markdown = readFileSync(new URL(PAGES[page], import.meta.url), "utf8");
  return Array.from(markdown.matchAll(/^```ts\n(.*?)^```/gms), ([, code]) => code).join("\n");
}

/** Runs a page's samples, which must print what the comments after their `console.log` say. */
async function run(t, page, { url, lead }, given = {}) {
  const log = t.mock.method(console, "log", () => {});
  const tellApprover = (address) => lead.approve(/[\da-f-]{36}/.exec(address)[0]);
  Object.assign(globalThis, { askUser: async () => true, tellApprover }, given);
  Object.assign(process.env, { REACH_URL: url, REACH_KEY: "app" });
  const exported = await import(new URL(`${page}.js`, BUILD));
  const printed = () => log.mock.calls.map((call) => format(...call.arguments));
  const promised = Array.from(samplesOf(page).matchAll(/console\.log\(.*; \/\/ (.*)/g), ([, line]) => line);
  return { exported, assertPrinted: () => assert.deepEqual(printed(), promised) };
}

before(() => {
  mkdirSync(BUILD, { recursive: true });
  const files = Object.keys(PAGES).map((page) => {
    const file = fileURLToPath(new URL(`${page}.ts`, BUILD));
    writeFileSync(file, samplesOf(page) + GIVEN);
    return file;
  });
  const settings = { strict: true, module: "nodenext", target: "es2022", types: ["node"], skipLibCheck: true };
  const program = ts.createProgram(files, ts.convertCompilerOptionsFromJson(settings, ".").options);
  const faults = [...ts.getPreEmitDiagnostics(program), ...program.emit().diagnostics];
  assert.equal(ts.formatDiagnostics(faults, ts.createCompilerHost({})), "");
});

test("the readme's sample prints what it says", async (t) => {
  (await run(t, "readme", await openShop(t))).assertPrinted();
});

test("the manual's samples print what they say", async (t) => {
  const { server, url } = await listen(t);
  process.env.HOOK_SECRET = "shared with the gateway";
  const settings = { callbacks: [{ url, secret: { env: "HOOK" } }] };
  const shop = await openShop(t, { settings, secrets: { HOOK: process.env.HOOK_SECRET } });
  const { model } = scriptedModel(["shop__cancel_order", { order_id: "A1002" }]);
  const { exported, assertPrinted } = await run(t, "manual", shop, { model });

  const arrival = once(server, "request");
  const caller = new ReachAPI(shop.url, { key: "app", context: { callback: url } });
  await caller.call({ tool: "shop__get_order", arguments: { order_id: "A1001" } });
  const [request, response] = await arrival;
  const post = (body) => exported.POST(new Request(url, { method: "POST", headers: request.headers, body }));
  assert.deepEqual([(await post(await text(request))).status, (await post("{}")).status], [204, 401]);
  response.end();

  assertPrinted();
  assert.deepEqual(
    shop.writes.map(({ path }) => path),
    ["/orders", "/refunds", "/cancellations", "/cancellations"],
  );
});
