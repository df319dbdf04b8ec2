import { json } from "node:stream/consumers";
import { test } from "node:test";

import { listen } from "../project.js";
import { contract, effectsFile } from "./contract.js";
import { BEARER, TEXT, act, operations } from "./desk.js";
import { relay as relayTo } from "./relay.js";

test("HTTP keeps the contract", async (t) => {
  const { file, effects } = effectsFile();
  const { port } = await listen(t, async (request, response) => {
    const [status, body] = await act(request.url.slice(1), (await json(request)).text, {
      effects: file,
      credential: request.headers.authorization,
    }).then(
      (text) => [200, { text }],
      ({ message }) => [422, { message }],
    );
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  const relay = await relayTo(t, port);
  const listed = operations((id) => ({ method: "POST", path: `/${id}`, parameters: TEXT }));
  await contract(t, {
    relay,
    effects,
    receptor: { base_url: `http://127.0.0.1:${relay.port}`, auth: BEARER, operations: listed },
  });
});
