// Runs the commands of examples/README.md, each in a copy of its folder.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { scratch, until } from "../project.js";
import { daemon, freePort } from "./servers.js";

const EXAMPLES = join(import.meta.dirname, "../../examples");
const README = readFileSync(join(EXAMPLES, "README.md"), "utf8");
const PATH = `${dirname(process.env.REACH_BIN)}:${process.env.PATH}:/usr/sbin`;
const PORT = /\b781\d\b/g;

/** What the calls of each example must give. */
const GIVES = {
  mcp: /三天内到账/,
  sql: /龙井茶/,
  graphql: /龙井茶/,
  grpc: /teapot[^]*38/,
  queue: /orders.east.shipped/,
  process: /"price": ?12/,
  agents:
    /10:00[^]*11:00[^]*10:00[^]*c7[^]*HANDOFF_LIMIT: .*: booking -> scheduler -> booking -> scheduler -> booking\./,
};

/** A gateway that expects a callback polls only after this long, so an earlier result came by callback. */
const FIRST_POLL_MS = 30_000;

async function assertHandOffs(run) {
  const audit = (name) => JSON.parse(run(`reach audit list --json --config ${name}/reach.yaml`).stdout).records;
  // A gateway may write the record of a refusal after its answer.
  const [booking, scheduler] = await until(() => {
    const logs = ["booking", "scheduler"].map(audit);
    return logs.every((log) => log.filter(({ status }) => status === "denied").length >= 2) && logs;
  });
  const [direct, later, loop] = ["free_slots", "reserve", "suggest"].map((id) =>
    booking.find(
      ({ caller, tool, event }) => caller === "assistant" && tool === `scheduler__${id}` && event === "outcome",
    ),
  );
  const eventsThere = ({ call_id, trace_id }) =>
    scheduler
      .filter((record) => record.handoff_of === call_id && record.trace_id === trace_id)
      .map(({ event }) => event);

  for (const { status, executor } of [direct, later])
    assert.deepEqual([status, executor], ["success", "agent://scheduler"]);
  assert.deepEqual(eventsThere(direct), ["outcome"]);
  assert.deepEqual(eventsThere(later), ["waiting", "intent", "outcome"]);
  assert.ok(later.cost_ms < FIRST_POLL_MS, `no callback came: the result took ${later.cost_ms} ms`);

  const hops = [...booking, ...scheduler].filter(
    ({ trace_id, event }) => trace_id === loop.trace_id && event === "outcome",
  );
  assert.deepEqual(
    hops.map(({ error }) => error.code),
    Array(4).fill("HANDOFF_LIMIT"),
  );
}

for (const { name } of readdirSync(EXAMPLES, { withFileTypes: true }).filter(
  (entry) => entry.isDirectory() && entry.name[0] !== ".",
)) {
  test(`the ${name} example runs`, async (t) => {
    const [cwd, env] = [scratch(), { PATH, ASSISTANT_KEY: "a", REACH_KEY: "b" }];
    const run = (line) => spawnSync("/bin/sh", ["-c", line], { cwd, env, encoding: "utf8" });
    cpSync(join(EXAMPLES, name), cwd, { recursive: true });
    const files = readdirSync(cwd, { recursive: true })
      .filter((file) => file.endsWith(".yaml"))
      .map((file) => join(cwd, file));
    const commands = README.split(`\n## ${name}\n`)[1].split("```sh\n")[1].split("\n```")[0];
    const ports = {};
    for (const port of [commands, ...files.map((file) => readFileSync(file, "utf8"))].join("\n").match(PORT) ?? []) {
      ports[port] ??= await freePort();
    }
    const moved = (text) => text.replace(PORT, (port) => ports[port]);
    for (const file of files) writeFileSync(file, moved(readFileSync(file, "utf8")));
    let said = "";
    for (const line of moved(commands).split("\n")) {
      const words = line.split(" ");
      if (words[0] === "export") {
        Object.assign(env, Object.fromEntries(words.slice(1).map((word) => word.split("="))));
      } else if (words.at(-1) === "&") {
        await daemon(t, words.slice(0, -1), /Server is ready|^Listening on/, { cwd, env });
      } else {
        const { status, stdout, stderr } = run(line);
        const expected = line.match(/# (pending|denied)$/)?.[1];
        assert.deepEqual(
          [status, stdout.match(/pending|denied/)?.[0]],
          [expected ? 3 : 0, expected],
          `${line}\n${stdout}${stderr}`,
        );
        said += stdout;
      }
    }
    assert.match(said, GIVES[name]);
    if (name === "agents") await assertHandOffs(run);
  });
}
