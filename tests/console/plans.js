// A plan that fails halfway, and a shop with the tools for it.

import { assertEnds } from "../project.js";
import { OPERATIONS, openShop } from "./shop.js";

export function openShopForPlans(t) {
  const [read, refund] = OPERATIONS;
  const writes = ["refund", "charge", "notify"].map((id) => ({ ...refund, id, path: `/${id}`, level: "execute" }));
  return openShop(t, {}, {}, { operations: [read, ...writes] });
}

/** The write `kept` stands, `pay` is undone, `stuck` fails, and `tell` is skipped. */
export async function runFailingPlan(shop) {
  const write = (id, order_id) => ({ tool: `api__${id}`, arguments: { order_id, amount: 25 } });
  const steps = [
    { id: "kept", ...write("refund", "A1") },
    { id: "pay", ...write("refund", "B2"), undo: write("charge", "B2") },
    { id: "stuck", tool: "api__get_order", arguments: { order_id: "locked" }, after: ["kept", "pay"] },
    { id: "tell", ...write("notify", "B2"), after: ["stuck"] },
  ];
  return assertEnds(await (await shop.post("app", "/v1/plans", { steps })).json(), "STEP_FAILED");
}
