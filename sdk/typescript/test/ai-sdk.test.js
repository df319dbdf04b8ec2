import assert from "node:assert/strict";
import { test } from "node:test";

import { ReachAPI } from "agent-reach-gateway";
import { reachTools } from "agent-reach-gateway/ai-sdk";
import { generateText, stepCountIs, streamText } from "ai";

import { outputsIn, scriptedModel } from "./model.js";
import { faultyProxy, openShop, PHOTO, PRODUCTS, watchedFetch } from "./shop.js";

const ORDER = ["shop__get_order", { order_id: "A1" }];
const REFUND = ["shop__refund", { order_id: "A1" }];
const CANCELLATION = ["shop__cancel_order", { order_id: "A1" }];
const CHAT = { prompt: "Help me with my order.", stopWhen: stepCountIs(10) };

globalThis.AI_SDK_LOG_WARNINGS = ({ warnings }) => assert.deepEqual(warnings, []);

/** Runs the script to its end, and gives what the model saw. */
async function converse(tools, ...turns) {
  const { model, requests } = scriptedModel(...turns);
  const { text, steps } = await generateText({ ...CHAT, model, tools });
  assert.equal(text, "Done.");
  return { steps, requests, outputs: outputsIn(requests.at(-1).prompt) };
}

test("a model is offered the caller's tools, and gets their data", async (t) => {
  const { reach } = await openShop(t);
  const { requests, outputs } = await converse(await reachTools(reach), ORDER);
  const described = (tools) => tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema }));
  assert.deepEqual(described(requests[0].tools.slice(0, -1)), described((await reach.tools()).tools));
  const { call_id } = outputs[0].value;
  assert.deepEqual(outputs, [
    { type: "json", value: { status: "success", call_id, data: { id: "A1", parcel: "P7" } } },
  ]);
});

test("a search or a scene narrows the offer", async (t) => {
  const { reach } = await openShop(t);
  for (const options of [{ query: "where is my parcel?", limit: 1 }, { context: { scene: "tracking" } }]) {
    assert.deepEqual(Object.keys(await reachTools(reach, options)), ["shop__track_parcel", "get_call"]);
  }
});

test("the gateway asks for and repairs arguments, and a repeated write is sent once", async (t) => {
  const { reach, writes } = await openShop(t);
  const attempts = [{ sku: "tea" }, { sku: "tea", quantity: "2" }, { sku: "tea", quantity: 2 }];
  const { outputs } = await converse(await reachTools(reach), ...attempts.map((args) => ["shop__create_order", args]));
  const [asked, repaired, repeated] = outputs;
  assert.deepEqual([asked.type, asked.value.questions[0].field], ["error-json", "quantity"]);
  assert.deepEqual([repaired.value.repairs[0].to, repeated.value.replayed, writes.length], [2, true, 1]);
});

test("after a lost reply a read is retried, and the model is told that a write may have run", async (t) => {
  const { url, writes } = await openShop(t);
  const proxy = await faultyProxy(t, url, ["lose", undefined, "lose"]);
  const tools = await reachTools(new ReachAPI(proxy.url, { key: "app" }));
  const write = ["shop__create_order", { sku: "tea", quantity: 1 }];
  const [read, lost, repeated] = (await converse(tools, ORDER, write, write)).outputs;
  assert.match(lost.value, /may have run/);
  assert.deepEqual([read.value.status, repeated.value.replayed, writes.length], ["success", true, 1]);
});

test("a tool waits for a person's approval", async (t) => {
  const { url, lead, writes } = await openShop(t);
  const { fetch, started } = watchedFetch("wait=");
  const held = [];
  const options = { context: { user: "u1" }, waitMs: Infinity, onPending: (result) => held.push(result) };
  const conversation = converse(await reachTools(new ReachAPI(url, { key: "app", fetch }), options), REFUND);
  await started;
  assert.deepEqual([(await lead.get(held[0].call_id)).approval.user, writes.length], ["u1", 0]);
  await lead.approve(held[0].call_id);
  const [{ value }] = (await conversation).outputs;
  assert.deepEqual([value.status, value.data, writes.length], ["success", { id: "N1" }, 1]);
});

test("without waiting, the model is told of the approval and follows the call", async (t) => {
  const { reach, lead, writes } = await openShop(t);
  const follow = async ([{ value }]) => {
    await lead.reject(value.call_id, { reason: "It was delivered." });
    return ["get_call", { call_id: value.call_id, wait_seconds: 50, path: null, offset: null }];
  };
  const [held, rejected] = (await converse(await reachTools(reach), REFUND, follow)).outputs;
  assert.match(held.value.suggestion, /waits for a person's approval/);
  assert.match(rejected.value.error.message, /It was delivered/);
  assert.equal(writes.length, 0);
});

test("the user is asked to confirm what is theirs to decide, and nothing else", async (t) => {
  for (const [agreed, status, sent] of [
    [true, "success", 1],
    [false, "denied", 0],
  ]) {
    const { reach, writes } = await openShop(t);
    const confirm = t.mock.fn(async () => agreed);
    const { outputs } = await converse(await reachTools(reach, { confirm }), CANCELLATION, REFUND);
    assert.deepEqual([...outputs.map(({ value }) => value.status), writes.length], [status, "pending", sent]);
    assert.deepEqual(
      confirm.mock.calls.map((call) => call.arguments[0].arguments),
      [{ order_id: "A1" }],
    );
  }
});

test("neither the model nor the transcript holds a confirm token", async (t) => {
  const { reach } = await openShop(t);
  const follow = ([{ value }]) => ["get_call", { call_id: value.call_id }];
  const { outputs, requests, steps } = await converse(await reachTools(reach), CANCELLATION, follow);
  const { approval } = await reach.get(outputs[1].value.call_id);
  assert.ok(approval.confirm_token);
  assert.equal(outputs[1].value.approval.summary, approval.summary);
  assert.ok(!JSON.stringify([requests, steps]).includes(approval.confirm_token));
});

test("the model pages a trimmed result", async (t) => {
  const { reach } = await openShop(t);
  const page = ([{ value }]) => {
    const [{ path, offset }] = value.trimmed.omitted;
    return ["get_call", { call_id: value.call_id, path, offset }];
  };
  const [first, second] = (await converse(await reachTools(reach), ["shop__list_products", {}], page)).outputs;
  assert.deepEqual([...first.value.data, ...second.value.data], PRODUCTS);
});

test("an image reaches the model as an image", async (t) => {
  const { reach } = await openShop(t);
  const [{ value }] = (await converse(await reachTools(reach), ["shop__photo", {}])).outputs;
  const encoded = PHOTO.toString("base64");
  assert.deepEqual(
    value.map((part) => [part.mediaType, JSON.stringify(part).includes(encoded)]),
    [
      [undefined, false],
      ["image/png", true],
    ],
  );
});

test("the tools work in a stream", async (t) => {
  const { reach } = await openShop(t);
  const stream = streamText({ ...CHAT, model: scriptedModel(ORDER).model, tools: await reachTools(reach) });
  assert.equal(await stream.text, "Done.");
  assert.equal((await stream.steps)[0].toolResults[0].output.data.parcel, "P7");
});

test("the conversation's signal ends a tool's wait", async (t) => {
  const { url } = await openShop(t);
  const { fetch, started } = watchedFetch("wait=");
  const [stop, errors] = [new AbortController(), []];
  const noted = (...request) =>
    fetch(...request).catch((error) => {
      errors.push(error);
      throw error;
    });
  const tools = await reachTools(new ReachAPI(url, { key: "app", fetch: noted }), { waitMs: Infinity });
  const conversation = generateText({ ...CHAT, model: scriptedModel(REFUND).model, tools, abortSignal: stop.signal });
  await started;
  stop.abort();
  // Whether the conversation then rejects is up to the SDK's version and the model.
  await Promise.allSettled([conversation]);
  assert.deepEqual(errors, [stop.signal.reason]);
});
