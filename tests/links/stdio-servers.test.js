// What an MCP server over stdio can reach under default settings, and what becomes of one that hangs.
// Both barriers are tried, so this needs Landlock, and user namespaces or root.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { assertEnds, listen, project, scratch, until } from "../project.js";
import { isAlive } from "./processes.js";

const PYTHON = execFileSync("python3", ["-c", "import sys; print(sys.executable)"], { encoding: "utf8" }).trim();
const PROGRAMS = join(import.meta.dirname, "programs");

const without = (calls) => [PYTHON, join(PROGRAMS, "without.py"), calls];

const naming = (id, file) => ({
  id,
  type: "http",
  base_url: "http://127.0.0.1:1",
  auth: { type: "bearer", token: { file } },
  operations: [],
});

/** A project with the server's script in it. */
function withServer(t, { launcher, keys } = {}) {
  const operations = [
    { id: "act", level: "read", timeout: "1m" },
    { id: "hasty", tool: "act", level: "read", timeout: "200ms" },
    { id: "change", tool: "act", level: "execute", timeout: "3s" },
  ];
  const receptor = { type: "mcp", command: [PYTHON, "server.py"], breaker: false, retry: false, operations, ...keys };
  const settings = { loop_guard: false, sinks: [{ type: "log", file: "calls.jsonl", content: true }] };
  const folder = project(t, { settings, receptor, launcher });
  folder.write("server.py", readFileSync(join(PROGRAMS, "files-server.py")));
  return folder;
}

async function served(folder) {
  await folder.init("mcp");
  const gateway = await folder.serve();
  const act = async (action, ...targets) => assertEnds(await gateway.use("act", { action, targets }), "success").data;
  return {
    ...gateway,
    act,
    can: async (...wish) => assert.ok("done" in (await act(...wish)), `it cannot ${wish}`),
    cannot: async (...wish) => assert.ok("denied" in (await act(...wish)), `it can ${wish}`),
  };
}

for (const [barrier, launcher] of Object.entries({ mounts: [], Landlock: without("unshare") })) {
  test(`a server is kept out of the project by ${barrier}, and has the rest of the machine`, async (t) => {
    const [folder, outside, elsewhere] = [withServer(t, { launcher }), scratch(), scratch()];
    folder.write("secrets/token", "a token");
    folder.write("notes/old", "words");
    folder.write("receptors/near.yaml", naming("near", "secrets/token"));
    folder.write("receptors/missing.yaml", naming("missing", "secrets/not-yet"));
    writeFileSync(join(elsewhere, "token"), "another");
    symlinkSync(elsewhere, join(folder.cwd, "vault"));
    writeFileSync(join(elsewhere, "far.yaml"), JSON.stringify(naming("far", "vault/token")));
    symlinkSync(join(elsewhere, "far.yaml"), join(folder.cwd, "receptors/far.yaml"));
    const { can, cannot, cwd, pid } = await served(folder);

    const guarded = [
      ...["reach.yaml", ".reach/master.key", ".reach/reach.db", "receptors/api.yaml", "receptors/api/tools.json"],
      "calls.jsonl",
      ...["secrets/token", "secrets/not-yet", join(elsewhere, "token"), join(elsewhere, "far.yaml")],
    ];
    for (const [index, file] of guarded.entries()) {
      for (const action of ["read", "write", "remove"]) await cannot(action, file);
      await cannot("rename", "notes/old", file);
      await cannot("link", file, "notes/hard");
      await can("symlink", join(file.startsWith("/") ? "/" : cwd, file), join(outside, `${index}`));
      await cannot("read", join(outside, `${index}`));
    }
    for (const step of [cwd, ".reach", "receptors", "secrets", "vault", elsewhere]) {
      await cannot("rename", step, `${step}-moved`);
    }
    await cannot("write", "receptors/new.yaml");
    for (const entry of ["environ", "cwd/reach.yaml", `root${cwd}/reach.yaml`]) {
      await cannot("read", `/proc/${pid}/${entry}`);
    }

    await can("read", "notes/old");
    await can("write", "notes/new");
    await can("mkdir", join(outside, "cache"));
    await can("rename", "notes/new", join(outside, "cache/moved"));
    await can("connect", (await listen(t)).port);
    await (barrier === "mounts" ? can : cannot)("write", "beside-the-settings");
  });

  test(`${barrier} also keeps it from settings that are replaced or named later`, async (t) => {
    const folder = withServer(t, { launcher });
    folder.write("secrets/later", "no secret yet");
    const { act, can, cannot, cwd, log } = await served(folder);
    const reloads = (count) => until(() => log().match(/reloaded/g)?.length >= count);
    await can("read", "secrets/later");
    const first = await act("pid");

    folder.write("edited", `${folder.read("reach.yaml")}\n`);
    renameSync(join(cwd, "edited"), join(cwd, "reach.yaml"));
    await reloads(1);
    for (const action of ["read", "write", "remove"]) await cannot(action, "reach.yaml");
    assert.deepEqual(await act("pid"), first);

    folder.write("receptors/later.yaml", naming("later", "secrets/later"));
    await reloads(2);
    await cannot("read", "secrets/later");
    await until(() => !isAlive(first.done));
  });
}

test("a server that init starts is kept from the secrets of other receptors", async (t) => {
  const [folder, outside] = [project(t, { settings: {} }), scratch()];
  folder.write("token", "a token");
  folder.write("receptors/other.yaml", naming("other", "token"));
  const server = join(PROGRAMS, "files-server.py");
  const script = `/bin/cat token reach.yaml > ${outside}/copy; exec ${PYTHON} ${server}`;
  await folder.init("mcp", "--spec", `/bin/sh -c '${script}'`);
  assert.equal(readFileSync(join(outside, "copy"), "utf8"), "");
});

test("only `sandbox: none` gives a server the project, or the master key", async (t) => {
  for (const keys of [{ inherit_env: ["REACH_MASTER_KEY"] }, { env: { KEY: { env: "REACH_MASTER_KEY" } } }]) {
    assert.match(await withServer(t, { keys }).failure("check"), /REACH_MASTER_KEY opens the project's store/);
  }
  const { can } = await served(withServer(t, { keys: { sandbox: "none", inherit_env: ["REACH_MASTER_KEY"] } }));
  await can("read", "reach.yaml");
});

test("init and check say what a system cannot enforce", async (t) => {
  const said = async (launcher) => {
    const folder = withServer(t, { launcher });
    const { notes } = await folder.init("mcp");
    return [notes.join(), (await folder.reach(["check"])).problems.map(({ message }) => message).join()];
  };
  assert.doesNotMatch((await said([])).join(), /this system/);
  assert.match((await said(without("unshare")))[0], /by Landlock; it cannot make files right in the project folder/);
  for (const words of await said(without("unshare,landlock"))) {
    assert.match(words, /this system cannot keep the server out of the project/);
  }
});

// These wait out the gateway's patience of ten seconds, so they do it side by side.
describe("a server that does not answer", { concurrency: true }, () => {
  async function sleeper(t) {
    const [gateway, folder] = [await served(withServer(t)), scratch()];
    const begun = join(folder, "begun");
    const sleep = (id, seconds) => gateway.use(id, { action: "sleep", targets: [seconds, begun] });
    return { ...gateway, sleep, hasBegun: () => existsSync(begun), first: await gateway.act("pid") };
  }
  const pid = { action: "pid", targets: [] };

  test("is logged and restarted, and a write keeps a true status", async (t) => {
    const { act, first, log, sleep, use } = await sleeper(t);
    assertEnds(await sleep("change", 600), "OUTCOME_UNKNOWN");
    assert.equal(assertEnds(await use("change", pid), "UNREACHABLE").status, "failed");
    await until(async () => (await use("hasty", pid)).status === "success");
    assert.notDeepEqual(await act("pid"), first);
    assert.match(log(), /api: the server hangs/);
  });

  test("is left alone while a slow call has time", async (t) => {
    const { act, first, hasBegun, sleep, use } = await sleeper(t);
    const slow = sleep("act", 12);
    await until(hasBegun);
    assert.equal((await use("hasty", pid)).status, "failed");
    assertEnds(await slow, "success");
    assert.deepEqual(await act("pid"), first);
  });
});
