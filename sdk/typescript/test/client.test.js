import assert from "node:assert/strict";
import { test } from "node:test";

import { ReachAPI } from "agent-reach-gateway";

import { assertEnds } from "../../../tests/project.js";
import { openShop, PRODUCTS, watchedFetch } from "./shop.js";

const TEA = { tool: "shop__create_order", arguments: { sku: "tea", quantity: 1 } };
const REFUND = { tool: "shop__refund", arguments: { order_id: "A1" } };
const CANCELLATION = { tool: "shop__cancel_order", arguments: { order_id: "A1" } };

test("a call names a tool, or a receptor and an operation", async (t) => {
  const { reach } = await openShop(t);
  const order = { order_id: "A1" };
  for (const request of [
    { tool: "shop__get_order", arguments: order },
    { tool: "shop__get_order", arguments: JSON.stringify(order) },
    { receptor_id: "shop", operation_id: "get_order", parameters: order },
  ]) {
    assert.deepEqual(assertEnds(await reach.call(request), "success").data, { id: "A1", parcel: "P7" });
  }
  for (const request of [
    {},
    { receptor_id: "shop" },
    { tool: "shop__get_order", parameters: order },
    { receptor_id: "shop", operation_id: "get_order", arguments: order },
  ]) {
    await assert.rejects(reach.call(request), { name: "TypeError", message: /either `tool`/ });
  }
  await assert.rejects(reach.call({ ...TEA, idempotencyKey: "misspelt" }), { httpStatus: 400 });
});

test("a call that does not succeed is a result", async (t) => {
  const { reach } = await openShop(t);
  const asking = assertEnds(await reach.call({ tool: "shop__get_order" }), "INVALID_ARGUMENTS");
  assert.equal(asking.questions[0].field, "order_id");
  assertEnds(await reach.call({ tool: "shop__nothing" }), "TOOL_NOT_AVAILABLE");
  assertEnds(await reach.call({ tool: "shop__get_order", arguments: { order_id: "missing" } }), "UPSTREAM_REJECTED");
});

test("the idempotency key decides whether a repeat is a new write", async (t) => {
  for (const [idempotency_key, sent] of [
    [undefined, 2],
    ["order-1", 1],
    [null, 1],
  ]) {
    const { reach, writes } = await openShop(t);
    assertEnds(await reach.call({ ...TEA, idempotency_key }), "success");
    const repeat = assertEnds(await reach.call({ ...TEA, idempotency_key }), "success");
    assert.deepEqual([writes.length, repeat.replayed], [sent, sent === 1]);
  }
});

test("long integers keep their digits both ways", async (t) => {
  const { reach, writes } = await openShop(t);
  const memo = 'a "quoted" 12345678901234567890, and a \\';
  const book = (entry) => reach.call({ tool: "shop__book", arguments: { memo, entry } });
  const { data } = await book(9007199254740993n);
  assert.deepEqual(data, { memo, entry: "9007199254740993" });
  await book(data.entry);
  assert.deepEqual(
    writes.map(({ body }) => /"entry":([^,}]+)/.exec(body)[1]),
    ["9007199254740993", "9007199254740993"],
  );
  assert.equal((await book(Number.MAX_SAFE_INTEGER)).data.entry, Number.MAX_SAFE_INTEGER);
  await assert.rejects(book(NaN), /`entry` is NaN/);
});

test("tools are listed and found in each format", async (t) => {
  const { reach } = await openShop(t);
  const schemas = {
    mcp: (tool) => tool.inputSchema,
    openai: (tool) => tool.function.parameters,
    anthropic: (tool) => tool.input_schema,
    gemini: (tool) => tool.parameters,
  };
  for (const [format, schemaOf] of Object.entries(schemas)) {
    const listed = await reach.tools({ format, context: { scene: "tracking" } });
    const found = await reach.search("where is my parcel?", { format, limit: 1 });
    assert.deepEqual(schemaOf(listed.tools[0]).required, ["number"]);
    assert.deepEqual([found.fits, found.tools.map((hit) => hit.tool)], [true, listed.tools]);
  }
});

test("a request's context is laid over the client's", async (t) => {
  const { url, lead } = await openShop(t);
  const context = { scene: "tracking", user: "用户一", attributes: { city: "杭州" } };
  const reach = new ReachAPI(url, { key: "app", context });
  assert.equal((await reach.tools()).tools.length, 1);
  assert.equal((await reach.tools({ context: { roles: [] } })).tools.length, 0);
  assert.ok((await reach.search("refund")).tools.every((hit) => hit.name === "shop__track_parcel"));
  assertEnds(await reach.call({ ...TEA, context: { scene: undefined } }), "TOOL_NOT_AVAILABLE");

  const unnarrowed = new ReachAPI(url, { key: "app", context: { user: context.user } });
  const { call_id } = await unnarrowed.call({ ...REFUND, context: { decision: { words: "退款" } } });
  const { approval } = await lead.get(call_id);
  assert.deepEqual([approval.user, approval.words], ["用户一", "退款"]);
  assertEnds(await unnarrowed.get(call_id), "pending");
  await assert.rejects(unnarrowed.get(call_id, { context: { user: "u2" } }), { httpStatus: 404 });
});

test("a trimmed result is paged, or fetched whole", async (t) => {
  const { reach } = await openShop(t);
  const { call_id, data, trimmed } = await reach.call({ tool: "shop__list_products" });
  const [{ path, offset }] = trimmed.omitted;
  assert.equal(data.length, offset);
  assert.equal((await reach.get(call_id, { path, offset })).data[0], PRODUCTS[offset]);
  assert.deepEqual((await reach.get(call_id, { whole: true })).data, PRODUCTS);
});

test("a plan passes data on, and names the writes that stand when it fails", async (t) => {
  const { reach } = await openShop(t);
  const result = await reach.plan({
    steps: [
      { id: "buy", ...TEA },
      { id: "order", tool: "shop__get_order", arguments: { order_id: { $from: "buy", path: "$.id" } } },
      { id: "lost", tool: "shop__get_order", arguments: { order_id: "missing" }, after: ["order"] },
    ],
    limits: { concurrency: 1 },
  });
  const { steps, writes } = assertEnds(result, "STEP_FAILED").data;
  assert.deepEqual([steps.order.data.id, steps.lost.status, writes], ["N1", "failed", ["buy"]]);
});

test("waiting ends with a person's decision, or with the caller's withdrawal", async (t) => {
  const { url, lead, writes } = await openShop(t);
  for (const [decide, ending, sent] of [
    [(reach, id) => reach.cancel(id), "CANCELLED", 0],
    [(_, id) => lead.approve(id), "success", 1],
    [(_, id) => lead.reject(id, { reason: "Too late." }), "REJECTED", 1],
  ]) {
    const { fetch, started } = watchedFetch("wait=");
    const reach = new ReachAPI(url, { key: "app", fetch });
    const { call_id } = assertEnds(await reach.call(REFUND), "pending");
    const [result] = await Promise.all([reach.wait(call_id), started.then(() => decide(reach, call_id))]);
    assertEnds(result, ending);
    assert.equal(writes.length, sent);
    if (ending === "REJECTED") assert.match(result.error.message, /Too late/);
  }
});

test("waiting polls again after an answer that is still pending", async (t) => {
  const { url, lead } = await openShop(t);
  let polls = 0;
  const hurried = async (address, init) => {
    if (address.includes("wait=") && ++polls === 2) await lead.approve(call_id);
    return fetch(address.replace(/wait=\w+/, ""), init);
  };
  const reach = new ReachAPI(url, { key: "app", fetch: hurried });
  const { call_id } = await reach.call(REFUND);
  assertEnds(await reach.wait(call_id), "success");
  assert.equal(polls, 2);
});

test("waiting ends at its time-out or its signal, and the call stays held", async (t) => {
  const { url } = await openShop(t);
  const { fetch, started } = watchedFetch("wait=");
  const [reach, stop] = [new ReachAPI(url, { key: "app", fetch }), new AbortController()];
  const { call_id } = await reach.call(REFUND);
  const waiting = reach.wait(call_id, { signal: stop.signal });
  await started;
  stop.abort(new Error("The user left."));
  await assert.rejects(waiting, (error) => error === stop.signal.reason);
  for (const timeoutMs of [0, 20.5]) assertEnds(await reach.wait(call_id, { timeoutMs }), "pending");
  await assert.rejects(reach.wait(call_id, { timeoutMs: NaN }), TypeError);
});

test("a user's answer decides a call that is theirs to confirm, and no other", async (t) => {
  const { reach, writes } = await openShop(t);
  const held = await reach.call(CANCELLATION);
  await assert.rejects(reach.confirm(held, "no"), /true or false/);
  await assert.rejects(reach.confirm({ ...held, approval: { confirm_token: "wrong" } }, true), { httpStatus: 403 });
  assertEnds(await reach.confirm(held, true), "success");
  assertEnds(await reach.confirm(await reach.call({ ...CANCELLATION, context: { user: "u2" } }), false), "REJECTED");

  const refund = await reach.call(REFUND);
  await assert.rejects(reach.confirm(refund, true), /no `confirm_token`/);
  await assert.rejects(reach.approve(refund.call_id), { httpStatus: 403, message: /only a person/ });
  assert.equal(writes.length, 1);
});

test("free text is routed to a question, and its answer to a call", async (t) => {
  const { reach } = await openShop(t);
  const { status, questions, continuation } = await reach.route("where is my parcel?");
  assert.deepEqual([status, questions[0].field], ["question", "number"]);
  const { call } = await reach.route("P7", { continuation });
  assert.equal(call.idempotency_key, null);
  assert.deepEqual(assertEnds(await reach.call(call), "success").data, { number: "P7", place: "depot" });
});

test("calls are listed past the first page, and a person finds and settles the one in doubt", async (t) => {
  const { reach, lead } = await openShop(t);
  const listed = async (calls) => {
    const ids = [];
    for await (const call of calls) ids.push(call.call_id);
    return ids.sort();
  };
  const reads = Array.from({ length: 101 }, (_, id) => ({ tool: "shop__get_order", arguments: { order_id: `${id}` } }));
  const made = await Promise.all(reads.map((request) => reach.call(request)));
  assert.deepEqual(await listed(reach.calls()), await listed(made));

  const doubtful = await reach.call({ ...TEA, arguments: { sku: "missing", quantity: 1 } });
  assert.deepEqual(await listed(lead.calls({ status: "unknown" })), [doubtful.call_id]);
  assertEnds(await lead.settle(doubtful.call_id, true), "success");
});
