// A shop with several approvers, and ways to look at their inbox.

import { text } from "node:stream/consumers";

import { listen, serve } from "../project.js";

const ORDER = { order_id: { type: "string", description: "The order's number." } };

const OPERATIONS = [
  { id: "get_order", method: "GET", path: "/orders/{order_id}", parameters: { properties: ORDER } },
  {
    id: "refund",
    description: "Refund money for an order. It cannot be undone.",
    method: "POST",
    path: "/refunds",
    sensitive: ["card"],
    parameters: {
      required: ["order_id", "amount"],
      properties: {
        ...ORDER,
        amount: { type: "number", minimum: 1 },
        note: { type: "string" },
        card: { type: "string" },
      },
    },
  },
];

const PEOPLE = { lead: "operations", clerk: "desk", colleague: "desk", teller: "finance", bystander: "others" };
const APPROVES = { approve: ["*"] };

/** The keys of a refund that needs the desk and then finance. */
export const CHAINED = { approve: "both" };

/** The keys of a refund whose summary shows `order.total`, which is looked up. */
export const LOOKED_UP = {
  summary: "Refund {args.amount} of {lookups.order.total} for {args.order_id}",
  lookups: { order: { tool: "api__get_order", arguments: { order_id: "args.order_id" } } },
};

/** Each person's key is their name, and `lead` is an admin. `keys` go to the refund, and `approval` to the settings. */
export async function openDesk(t, keys, approval) {
  const [bodies, order] = [[], { total: 100, isDown: false }];
  const shop = await listen(t, async (request, response) => {
    const body = await text(request);
    if (request.method === "POST") bodies.push(body);
    if (body.includes('"lost"')) return response.destroy();
    response.writeHead(order.isDown ? 500 : 200, { "content-type": "application/json" });
    response.end(JSON.stringify({ total: order.total }));
  });
  const people = Object.entries(PEOPLE).map(([name, role]) => [
    name,
    { key: { env: name.toUpperCase() }, roles: [role] },
  ]);
  const gateway = await serve(t, {
    settings: {
      loop_guard: false,
      people: Object.fromEntries(people),
      roles: {
        worker: { allow: ["*"] },
        operations: { ...APPROVES, admin: true },
        desk: APPROVES,
        finance: APPROVES,
        others: APPROVES,
      },
      approval: { chains: { both: { steps: [{ role: "desk" }, { role: "finance" }] } }, ...approval },
    },
    receptor: { base_url: shop.url, operations: [OPERATIONS[0], { ...OPERATIONS[1], ...keys }] },
    secrets: Object.fromEntries(Object.keys(PEOPLE).map((name) => [name.toUpperCase(), name])),
  });
  const send = async (key, path, body) => (await gateway.post(key, path, body)).json();
  return {
    ...gateway,
    order,
    inbox: `${gateway.url}/#/approvals`,
    /** The refunds that reached the shop: as they were written, and their orders. */
    bodies,
    refunded: () => bodies.map((body) => JSON.parse(body).order_id),
    refund: (order_id, more, context) =>
      send("app", "/v1/calls", { tool: "api__refund", arguments: { order_id, amount: 25, ...more }, context }),
    decide: (person, verb, call, body = {}) => send(person, `/v1/calls/${call.call_id}/${verb}`, body),
  };
}

export const cardOf = (page, order) => page.getByRole("article").filter({ hasText: order });

/** From now on the page learns nothing by polling, like one whose next poll is yet to come. */
export const stopPolls = (page) => page.route(/\/api\/inbox(\?|$)/, (route) => route.abort());
