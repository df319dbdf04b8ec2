// Drives the built binary with both official TypeScript MCP clients, over each transport and in both eras.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { afterEach, beforeEach, test } from "node:test";

import * as current from "@modelcontextprotocol/client";
import * as currentStdio from "@modelcontextprotocol/client/stdio";
import * as older from "@modelcontextprotocol/sdk/client/index.js";
import * as olderStdio from "@modelcontextprotocol/sdk/client/stdio.js";
import * as olderHttp from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const REACH = process.env.REACH_BIN;
const RESULT = "io.agent-reach/result";
const PHOTO = Buffer.from([0x89, 0x50, 0x4e, 0x47, 0x00, 0xff]);
const CLIENTS = {
  "sdk 1": { ...older, ...olderStdio, ...olderHttp },
  "client 2, handshake": { ...current, ...currentStdio, mode: "legacy", version: "2025-11-25" },
  "client 2, current": { ...current, ...currentStdio, mode: "auto", version: "2026-07-28" },
};

let demo, gateway, extras;

beforeEach(async () => {
  gateway = spawn(REACH, ["--json", "demo", "--serve", "--listen", "127.0.0.1:0"], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  for await (const line of createInterface(gateway.stdout)) {
    demo = JSON.parse(line);
    if (demo.keys) break;
  }
  extras = createServer(({ url }, response) => {
    response.setHeader("content-type", url === "/photo" ? "image/png" : "application/json");
    response.end(url === "/photo" ? PHOTO : JSON.stringify({ count: url.includes("many") ? "many" : 3 }));
  });
  await once(extras.listen(0, "127.0.0.1"), "listening");
  const receptor = readFileSync(new URL("receptor.yaml", import.meta.url), "utf8");
  const upstream = `http://127.0.0.1:${extras.address().port}`;
  writeFileSync(join(dirname(demo.config), "receptors", "extras.yaml"), receptor.replaceAll("UPSTREAM", upstream));
});

afterEach(() => {
  gateway.kill();
  extras.close();
});

async function connect(t, sdk, transport) {
  const key = demo.keys["support-bot"];
  const requestInit = { headers: { Authorization: `Bearer ${key}` } };
  const transports = {
    http: () => new sdk.StreamableHTTPClientTransport(new URL(`${demo.url}/mcp`), { requestInit }),
    stdio: () =>
      new sdk.StdioClientTransport({ command: REACH, args: ["--config", demo.config, "mcp", "--as", "support-bot"] }),
    relay: () =>
      new sdk.StdioClientTransport({ command: REACH, args: ["mcp", "--url", demo.url], env: { REACH_KEY: key } }),
  };
  const client = new sdk.Client({ name: "test", version: "1" }, sdk.mode && { versionNegotiation: { mode: sdk.mode } });
  t.after(() => client.close());
  await client.connect(transports[transport]());
  assert.equal(client.getNegotiatedProtocolVersion?.(), sdk.version);
  return client;
}

function reach(...args) {
  const env = { REACH_KEY: demo.keys["duty-lead"] };
  return JSON.parse(execFileSync(REACH, ["--json", "--config", demo.config, ...args], { env }));
}

for (const [name, sdk] of Object.entries(CLIENTS)) {
  for (const transport of ["http", "stdio", "relay"]) {
    test(`${name} over ${transport} lists, calls, is asked, is held and is recorded`, async (t) => {
      const client = await connect(t, sdk, transport);
      const call = (name, args) => client.callTool({ name, arguments: args });

      const tools = new Map((await client.listTools()).tools.map((tool) => [tool.name, tool]));
      assert.ok(tools.has("get_call") && !tools.has("shop__delete_order"));
      assert.equal(tools.get("shop__get_order").annotations.readOnlyHint, true);

      const orders = await call("shop__list_orders", { region: "East China" });
      const older = Array.from({ length: 13 }, (_, index) => `A${1012 + 3 * index}`);
      assert.deepEqual(
        orders.structuredContent.result.map((order) => order.order_id),
        ["A1003", "A1001", ...older],
      );

      const asked = await call("shop__get_order", { order_id: "1001" });
      assert.ok(asked.isError);
      assert.equal(JSON.parse(asked.content[0].text).questions[0].field, "order_id");

      await assert.rejects(call("shop__delete_order", { order_id: "A1001" }), { code: -32602 });

      // The demo lets a refund of up to 100 run, once its order has been listed.
      const held = await call("shop__create_refund", { order_id: "A1001", amount: 107, reason: "late" });
      const { status, call_id } = held._meta[RESULT];
      assert.equal(status, "pending");
      reach("approvals", "approve", call_id);
      assert.equal((await call("get_call", { call_id })).structuredContent.paid, 107);
      assert.deepEqual(
        reach("audit", "show", call_id).records.map((record) => record.event),
        ["held", "intent", "outcome"],
      );
    });
  }

  test(`${name} gets images, and results that stray from their schema`, async (t) => {
    const client = await connect(t, sdk, "stdio");
    const call = (name, args) => client.callTool({ name, arguments: args });
    assert.ok((await client.listTools()).tools.find((tool) => tool.name === "shop__stock").outputSchema);
    assert.deepEqual((await call("shop__photo", {})).content, [
      { type: "image", data: PHOTO.toString("base64"), mimeType: "image/png" },
    ]);
    assert.deepEqual((await call("shop__stock", {})).structuredContent, { result: { count: 3 } });
    assert.deepEqual((await call("shop__stock", { count: "many" })).structuredContent, {
      unchecked: { count: "many" },
    });
    assert.ok((await call("shop__stock", { wrong: 1 })).isError);
  });
}
