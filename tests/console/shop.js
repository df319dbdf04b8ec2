// A gateway in front of a small shop, for the console to show.

import { text } from "node:stream/consumers";

import { listen, serve } from "../project.js";
import { deployment } from "./deployment.js";

export const MARKUP = `<img src="x" onerror="document.title='run'"><b>bold</b>`;

const ORDER = { order_id: { type: "string", description: "The order's number." } };

export const OPERATIONS = [
  {
    id: "get_order",
    description: "Fetch one order by its number.",
    use_when: "The user asks where an order is.",
    method: "GET",
    path: "/orders/{order_id}",
    parameters: { type: "object", required: ["order_id"], properties: ORDER },
    versions: { v2: { path: "/v2/orders/{order_id}" } },
  },
  {
    id: "refund",
    description: "Refund money for an order.",
    summary: "Refund {args.amount} for order {args.order_id}",
    method: "POST",
    path: "/refunds",
    parameters: {
      type: "object",
      required: ["order_id", "amount"],
      properties: { ...ORDER, amount: { type: "number" }, note: { type: "string" } },
    },
  },
];

export const SETTINGS = {
  people: {
    lead: { key: { env: "LEAD" }, roles: ["operations"] },
    clerk: { key: { env: "CLERK" }, roles: ["desk"] },
  },
  roles: {
    worker: { allow: ["*"] },
    desk: { approve: ["*"] },
    operations: { allow: ["*"], approve: ["*"], admin: true },
  },
};

/** The order `locked` is refused with markup, and a refund for `lost` is taken but never answered. */
function answer({ url, body }, response) {
  if (body.includes('"lost"')) return response.destroy();
  const isLocked = url.endsWith("/locked");
  response.writeHead(isLocked ? 409 : 200, { "content-type": "application/json" });
  response.end(JSON.stringify(isLocked ? { message: `Locked by ${MARKUP}` } : { id: "A1", served: url }));
}

/** `lead` is an admin and `clerk` only approves. Each has their name as a key. `sent` is what reached the shop. */
export async function openShop(t, settings, secrets, receptor) {
  const sent = [];
  const shop = await listen(t, async (request, response) => {
    sent.push({ url: request.url, body: await text(request) });
    answer(sent.at(-1), response);
  });
  const deployed = await deployment(t, settings);
  const gateway = await serve(t, {
    settings: { ...SETTINGS, ...deployed.settings, ...settings },
    receptor: { base_url: shop.url, operations: OPERATIONS, ...receptor },
    secrets: { CLERK: "clerk", ...deployed.secrets, ...secrets },
  });
  const ask = async (id, args, context) =>
    (await gateway.post("app", "/v1/calls", { tool: `api__${id}`, arguments: args, context })).json();
  const get = async (path) => (await fetch(gateway.url + path, { headers: { authorization: "Bearer lead" } })).json();
  return {
    ...gateway,
    sent,
    ask,
    refund: (order_id, context) => ask("refund", { order_id, amount: 25 }, context),
    result: (call) => get(`/v1/calls/${call.call_id}`),
    /** Reads are recorded a moment after they are answered. */
    isRecorded: async (call) => (await get(`/v1/audit?call_id=${call.call_id}`)).records.length > 0,
  };
}
