// Runs the commands of examples/README.md, each in a copy of its folder.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { scratch } from "../project.js";
import { daemon, freePort } from "./servers.js";

const EXAMPLES = join(import.meta.dirname, "../../examples");
const README = readFileSync(join(EXAMPLES, "README.md"), "utf8");
const PATH = `${dirname(process.env.REACH_BIN)}:${process.env.PATH}:/usr/sbin`;

/** What the calls of each example must give. */
const GIVES = {
  mcp: /三天内到账/,
  sql: /龙井茶/,
  graphql: /龙井茶/,
  grpc: /teapot[^]*38/,
  queue: /orders.east.shipped/,
  process: /"price": ?12/,
};

for (const { name } of readdirSync(EXAMPLES, { withFileTypes: true }).filter(
  (entry) => entry.isDirectory() && entry.name[0] !== ".",
)) {
  test(`the ${name} example runs`, async (t) => {
    const [cwd, port, env] = [scratch(), await freePort(), { PATH, ASSISTANT_KEY: "a", REACH_KEY: "b" }];
    const moved = (text) => text.replace(/\b781\d\b/g, port);
    cpSync(join(EXAMPLES, name), cwd, { recursive: true });
    for (const file of readdirSync(join(cwd, "receptors"))
      .filter((file) => file.endsWith(".yaml"))
      .map((file) => join(cwd, "receptors", file))) {
      writeFileSync(file, moved(readFileSync(file, "utf8")));
    }
    let said = "";
    for (const line of moved(README.split(`\n## ${name}\n`)[1].split("```sh\n")[1].split("\n```")[0]).split("\n")) {
      if (line.endsWith(" &")) {
        await daemon(t, line.split(" ").slice(0, -1), /Server is ready/, { cwd, env });
        continue;
      }
      const { status, stdout, stderr } = spawnSync("/bin/sh", ["-c", line], { cwd, env, encoding: "utf8" });
      const isHeld = line.endsWith("# pending");
      assert.deepEqual([status, stdout.includes("pending")], [isHeld ? 3 : 0, isHeld], `${line}\n${stdout}${stderr}`);
      said += stdout;
    }
    assert.match(said, GIVES[name]);
  });
}
