import assert from "node:assert/strict";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";

import { verifyCallback } from "agent-reach-gateway";

import { listen } from "../../../tests/project.js";
import { openShop } from "./shop.js";

const SECRET = `whsec_${Buffer.from("a key of some length, for signing").toString("base64")}`;

/** What a gateway with `secret` posts first about a call of `tool`. */
async function posted(t, secret, tool = "shop__get_order") {
  const { server, url } = await listen(t);
  const hooks = [{ url, secret: { env: "HOOK" } }];
  const settings = { callbacks: hooks, approval: { webhooks: hooks } };
  const { reach } = await openShop(t, { settings, secrets: { HOOK: secret } });
  const arrival = once(server, "request");
  const { call_id } = await reach.call({ tool, arguments: { order_id: "A1" }, context: { callback: url } });
  const [request, response] = await arrival;
  const body = await buffer(request);
  response.end();
  return { call_id, body, headers: request.headers };
}

test("a gateway's callback is verified, in each form in which a server has it", async (t) => {
  for (const secret of [SECRET, "plain text 密钥"]) {
    const { call_id, body, headers } = await posted(t, secret);
    const shouted = Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toUpperCase(), [value]]));
    const rotated = { ...headers, "webhook-signature": `v2,other v1,%% v1,AAAA ${headers["webhook-signature"]}` };
    for (const received of [
      [body, headers],
      [body.toString(), new Headers(headers)],
      [Uint8Array.from(body).buffer, shouted],
      [body, rotated],
    ]) {
      const { id, type, data } = await verifyCallback(...received, secret);
      assert.deepEqual(
        [id, type, data.call_id, data.status],
        [headers["webhook-id"], "call.ended", call_id, "success"],
      );
    }
  }
});

test("one that was changed, signed with another secret or kept too long is refused", async (t) => {
  const { body, headers } = await posted(t, SECRET);
  for (const [received, name, message] of [
    [[body.toString().replace("success", "unknown"), headers, SECRET], "ReachError", /signature/],
    [[body, { ...headers, "webhook-id": "another" }, SECRET], "ReachError", /signature/],
    [[body, { ...headers, "webhook-timestamp": "1" }, SECRET], "ReachError", /signature/],
    [[body, { ...headers, "webhook-signature": "" }, SECRET], "ReachError", /signature/],
    [[body, headers, "another secret"], "ReachError", /signature/],
    [[body, {}, SECRET], "ReachError", /no `webhook-id` header/],
    [[JSON.parse(body), headers, SECRET], "TypeError", /text or the bytes/],
    [[body, headers, undefined], "TypeError", /secret is missing/],
    [[body, headers, "whsec_%"], "TypeError", /no base64/],
  ]) {
    await assert.rejects(verifyCallback(...received), { name, message });
  }
  const now = t.mock.method(Date, "now");
  for (const skew of [301, -301]) {
    now.mock.mockImplementation(() => (Number(headers["webhook-timestamp"]) + skew) * 1000);
    await assert.rejects(verifyCallback(body, headers, SECRET), /five minutes/);
  }
});

test("a notice for approvers is not taken for a result", async (t) => {
  const { body, headers } = await posted(t, SECRET, "shop__refund");
  await assert.rejects(verifyCallback(body, headers, SECRET), /approval\.requested/);
});
