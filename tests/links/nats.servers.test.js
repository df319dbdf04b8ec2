import assert from "node:assert/strict";
import { test } from "node:test";

import { connect, headers, nanos } from "nats";

import { assertEnds, project, serve } from "../project.js";
import { brokerCases } from "./brokers.js";
import { contract, effectsFile } from "./contract.js";
import { SECRET, TEXT, act, operations } from "./desk.js";
import { relay as relayTo } from "./relay.js";
import { certificate, nats } from "./servers.js";

test("NATS keeps the contract", async (t) => {
  const [{ port }, { file, effects }] = [await nats(t), effectsFile()];
  const [relay, client] = [
    await relayTo(t, port),
    await connect({ servers: `127.0.0.1:${port}`, user: "app", pass: SECRET }),
  ];
  t.after(() => client.close());
  const refuse = (message, words) => {
    const told = headers();
    told.set("Nats-Service-Error", words);
    told.set("Nats-Service-Error-Code", "400");
    message.respond("", { headers: told });
  };
  const callback = (_, message) =>
    act(message.subject.split(".")[1], message.json().text, { effects: file, credential: SECRET }).then(
      (text) => message.respond(JSON.stringify({ text })),
      (error) => refuse(message, error.message),
    );
  client.subscribe("desk.*", { callback });
  const manager = await client.jetstreamManager();
  await manager.streams.add({ name: "ORDERS", subjects: ["orders.*"] });
  await manager.consumers.add("ORDERS", { durable_name: "agents", ack_policy: "explicit", ack_wait: nanos(2000) });
  await manager.consumers.add("ORDERS", { durable_name: "careless", ack_policy: "none" });

  const keys = { type: "queue", url: `nats://app@127.0.0.1:${relay.port}`, password: { secret: "key" } };
  await contract(t, {
    relay,
    effects,
    receptor: { ...keys, operations: operations((id) => ({ request: `desk.${id}`, parameters: TEXT })) },
  });
  await brokerCases(t, {
    keys,
    relay,
    publish: { publish: "orders.{region}" },
    pull: { pull: "ORDERS/agents" },
    put: (bytes) => client.jetstream().publish("orders.other", bytes),
    unsettled: () => manager.consumers.info("ORDERS", "agents").then((info) => info.num_pending + info.num_ack_pending),
  });

  await t.test("init offers the streams, and no consumer that would lose messages", async (t) => {
    const folder = project(t, { settings: {} });
    const { added } = await folder.init(
      "queue",
      "--spec",
      `nats://app:${SECRET}@127.0.0.1:${port}`,
      "--writes",
      "execute",
    );
    assert.deepEqual(
      [added, Object.keys(await folder.tools())],
      [["publish_orders", "pull_ORDERS_agents"], ["api__publish_orders"]],
    );
    folder.write(
      "receptors/api.yaml",
      `${folder.read("receptors/api.yaml")}  - { id: careless, pull: ORDERS/careless, level: read }\n`,
    );
    const { use } = await folder.serve();
    assert.equal((await use("publish_orders", { part2: "west", message: { a: 1 } })).data.stream, "ORDERS");
    assert.match((await use("careless")).error.message, /explicit acknowledgement/);
  });
});

test("NATS over TLS, with a token", async (t) => {
  const { certFile, keyFile } = certificate();
  const { port } = await nats(t, ["--auth", SECRET, "--tls", "--tlscert", certFile, "--tlskey", keyFile]);
  const ask = async (keys, secret = SECRET) => {
    const receptor = {
      type: "queue",
      url: `tls://localhost:${port}`,
      token: { secret: "key" },
      retry: false,
      operations: [{ id: "ask", request: "nobody", level: "read" }],
      ...keys,
    };
    return (await serve(t, { receptor, secrets: { REACH_SECRET_API_KEY: secret } })).use("ask");
  };
  assertEnds(await ask({}), "UNREACHABLE");
  const whole = { url: { secret: "key" }, token: undefined, network: { ca: certFile } };
  assert.match((await ask(whole, `tls://${SECRET}@localhost:${port}`)).error.message, /nobody listens/);
  assertEnds(await ask({ network: { ca: certFile } }, "wrong"), "UPSTREAM_AUTH");
  assert.match((await ask({ network: { ca: certFile } })).error.message, /nobody listens at nobody/);
});
