// What every link promises. Each test file runs this against its own real server.

import assert from "node:assert/strict";
import { join } from "node:path";

import { assertEnds, gist, project, scratch, until } from "../project.js";
import { REPLY_LIMIT, SECRET, effectsIn } from "./desk.js";

const HOSTILE = [
  "'; DROP TABLE notes; --",
  '\\\'" } } mutation { write(text: "x") } # :text $1 ? {text}',
  "$(touch pwned); `id` | tee x && echo $HOME %s",
  'a\r\nPUB x 1\r\nX-Injected: 1\r\n\r\n{"jsonrpc":"2.0"}\n',
  "退款 ¥100 😀 \u202e <script>",
];

export const SETTINGS = { limits: { reply: REPLY_LIMIT }, loop_guard: false };
export const RECEPTOR = { retry: false, breaker: false };

/** A file for the effects of an upstream that `desk.js` drives. */
export function effectsFile() {
  const file = join(scratch(), "effects");
  return { file, effects: () => effectsIn(file) };
}

/**
 * `link` has:
 * - `receptor`, and `prepare` for what the project needs beside it;
 * - `effects`, which gives the text of every write that the upstream has made;
 * - `textOf`, which gives the text in a result's data;
 * - `relay`; or else `whileDown`, and an upstream that dies during `lose`;
 * - `isLocal`, if it has neither a connection to lose nor a secret to echo;
 * - `undoesLateWrites`, `cutsLargeReplies` and `commitMark`, where its protocol allows better than the others.
 */
export async function contract(t, link) {
  const { effects, relay, textOf = (data) => data.text } = link;
  const receptor = { ...RECEPTOR, ...link.receptor };
  const folder = project(t, { settings: SETTINGS, receptor, secrets: { REACH_SECRET_API_KEY: SECRET } });
  await link.prepare?.(folder);
  const gateway = await folder.serve();
  const use = (id, text = id) => gateway.use(id, { text });
  const count = async (text) => (await effects()).filter((effect) => effect === text).length;

  await t.test("a read succeeds", async () => {
    assert.equal(textOf(assertEnds(await use("echo", "hello"), "success").data), "hello");
  });

  await t.test("a write is sent once, however often it is repeated", async () => {
    const results = await Promise.all([use("write", "once"), use("write", "once")]);
    results.forEach((result) => assertEnds(result, "success"));
    assert.equal((await use("write", "once")).replayed, true);
    assert.equal(await count("once"), 1);
  });

  await t.test("a write waits for a person, and is recorded", async () => {
    const { call_id } = assertEnds(await use("guarded", "with approval"), "pending");
    const shown = await (
      await fetch(`${gateway.url}/v1/calls/${call_id}`, { headers: { authorization: "Bearer lead" } })
    ).text();
    assert.ok(shown.includes("with approval") && !shown.includes(SECRET), shown);
    assert.equal(await count("with approval"), 0);
    assertEnds(await (await gateway.post("lead", `/v1/calls/${call_id}/approve`, {})).json(), "success");
    assert.equal(await count("with approval"), 1);
    const records = (await gateway.run(["audit", "export"])).stdout.split("\n");
    assert.ok(records.some((line) => line.includes(call_id) && line.includes('"success"')));
  });

  await t.test("a refusal is a failure in the upstream's words, and may be repeated", async () => {
    for (const result of [await use("refuse"), await use("refuse")]) {
      assert.match(assertEnds(result, "UPSTREAM_REJECTED").error.message, link.refusal ?? /no such order/);
      assert.deepEqual([result.status, result.replayed], ["failed", false]);
    }
  });

  await t.test("a time-out fails a read, and leaves a write in doubt unless it is undone", async () => {
    assertEnds(await use("hang"), "TIMEOUT");
    assertEnds(await use("hang_write"), link.undoesLateWrites ? "TIMEOUT" : "OUTCOME_UNKNOWN");
    if (link.undoesLateWrites) assert.equal(await count("hang_write"), 0);
    assertEnds(await use("echo"), "success");
  });

  await t.test("a write that was never sent fails, and runs once the upstream is back", async () => {
    const whileDown = link.whileDown ?? (async (_, work) => (await relay.close(), await work(), relay.open()));
    await whileDown(gateway, async () => {
      await until(async () => gist(await use("echo")) === "UNREACHABLE");
      assertEnds(await use("write", "later"), "UNREACHABLE");
    });
    assert.equal(await count("later"), 0);
    await until(async () => gist(await use("echo")) === "success");
    assertEnds(await use("write", "later"), "success");
    assert.equal(await count("later"), 1);
  });

  await t.test("an oversized reply is refused, or cut with a note", async () => {
    const result = assertEnds(await use("large"), link.cutsLargeReplies ? "success" : "TOO_LARGE");
    assert.match(result.note ?? result.error.message, /64 KiB \(`limits.reply`\)/);
    assertEnds(await use("echo"), "success");
  });

  await t.test("hostile text stays text", async () => {
    const before = await effects();
    for (const text of HOSTILE) {
      assert.equal(textOf(assertEnds(await use("echo", text), "success").data), text);
      assertEnds(await use("write", text), "success");
    }
    assert.deepEqual(await effects(), [...before, ...HOSTILE]);
  });

  if (link.isLocal) return gateway;

  await t.test("a write whose reply is lost is in doubt, and is not sent again", async () => {
    relay?.loseReply(link.commitMark ?? "lost reply", () => until(() => count("lost reply")));
    assertEnds(await use("lose", "lost reply"), "OUTCOME_UNKNOWN");
    await until(async () => gist(await use("echo")) === "success");
    assertEnds(await use("lose", "lost reply"), "OUTCOME_UNKNOWN");
    assert.equal(await count("lost reply"), 1);
  });

  await t.test("a secret that is echoed reaches neither the model, the record nor the log", async () => {
    const [told, refused] = [await use("leak"), await use("leak_error")];
    assert.match(textOf(assertEnds(told, "success").data), /^key .*\*\*\*/);
    assert.equal(refused.status, "failed");
    const all = JSON.stringify([told, refused]) + (await gateway.run(["audit", "export"])).stdout + gateway.log();
    assert.ok(!all.includes(SECRET), all);
  });
  return gateway;
}
