import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { assertEnds, listen, project, scratch, until } from "../project.js";
import { RECEPTOR, contract, effectsFile } from "./contract.js";
import { TEXT, operations } from "./desk.js";
import { isAlive, pidsIn } from "./processes.js";

const PROBE = join(import.meta.dirname, "programs/probe.py");
const [PYTHON, PREFIX] = execFileSync(
  "python3",
  ["-c", "import os, sys; print(os.path.realpath(sys.executable)); print(sys.base_prefix)"],
  { encoding: "utf8" },
).split("\n");

function probing(t, sandbox = {}, more = {}) {
  const granted =
    sandbox === "none" ? sandbox : { ...sandbox, read: [PROBE, join(PREFIX, "lib"), ...(sandbox.read ?? [])] };
  const listed = [{ id: "probe", level: "read", parameters: { properties: { action: {}, target: {} } } }];
  const receptor = {
    ...RECEPTOR,
    type: "process",
    command: [PYTHON, PROBE],
    sandbox: granted,
    operations: listed,
    ...more,
  };
  return project(t, {
    settings: { loop_guard: false },
    receptor,
    secrets: { OTHER: "not for the program", LANG: "C.UTF-8", REACH_SECRET_API_KEY: "k" },
  });
}

async function prober(folder) {
  const gateway = await folder.serve();
  const call = (action, target) => gateway.use("probe", { action, target });
  return { ...gateway, call, probe: async (action, target) => assertEnds(await call(action, target), "success").data };
}

const DENIED = { denied: "PermissionError" };

test("a sandboxed program keeps the contract", async (t) => {
  const [{ file, effects }, node] = [effectsFile(), join(scratch(), "node")];
  symlinkSync(process.execPath, node);
  await contract(t, {
    effects,
    whileDown: async (_, work) => (rmSync(node), await work(), symlinkSync(process.execPath, node)),
    receptor: {
      type: "process",
      command: [node, join(import.meta.dirname, "programs/executor.js")],
      env: { EFFECTS: file, KEY: { secret: "key" } },
      sandbox: { read: [dirname(import.meta.dirname), join(process.execPath, "../../lib")], write: [dirname(file)] },
      operations: operations(() => ({ parameters: TEXT })),
    },
  });
});

test("a program has only the files, ports and variables that it was granted", async (t) => {
  const [outside, readable, writable] = [scratch(), scratch(), scratch()];
  for (const folder of [outside, readable]) writeFileSync(join(folder, "file"), "words");
  symlinkSync(join(outside, "file"), join(readable, "link"));
  const [open, closed, local] = [await listen(t), await listen(t), createServer((socket) => socket.destroy())];
  await once(local.listen(join(writable, "socket")), "listening");
  t.after(() => local.close());
  const keys = { env: { KEY: { secret: "key" }, MODE: "test" }, inherit_env: ["LANG", "UNSET"] };
  const { probe, cwd } = await prober(probing(t, { read: [readable], write: [writable], ports: [open.port] }, keys));

  assert.deepEqual(await probe("read", join(readable, "file")), { done: "words" });
  assert.deepEqual(await probe("write", join(writable, "file")), { done: 7 });
  assert.deepEqual(await probe("connect", open.port), { done: null });
  const forbidden = [
    ["read", join(outside, "file")],
    ["read", join(readable, "link")],
    ["read", "reach.yaml"],
    ["read", join(cwd, ".reach/master.key")],
    ["list", ".reach"],
    ["write", join(readable, "file")],
    ["write", "receptors/api.yaml"],
    ["chmod", join(outside, "file")],
    ["touch", join(outside, "file")],
    ["connect", closed.port],
    ["datagram", closed.port],
    ["unix", join(writable, "socket")],
    ["signal"],
    ["spawn"],
  ];
  for (const wish of forbidden) assert.deepEqual(await probe(...wish), DENIED, `${wish}`);
  const { REACH_CALL_ID, TRACEPARENT, ...rest } = (await probe("environment")).done;
  assert.match(TRACEPARENT, /^00-[0-9a-f]{32}-[0-9a-f]{16}-01$/);
  assert.deepEqual(
    [typeof REACH_CALL_ID, rest],
    ["string", { KEY: "k", LANG: "C.UTF-8", MODE: "test", REACH_OPERATION: "probe" }],
  );

  assert.deepEqual(await (await prober(probing(t))).probe("connect", open.port), DENIED);
  const free = await prober(probing(t, "none"));
  assert.deepEqual(
    [await free.probe("read", join(outside, "file")), await free.probe("connect", closed.port)],
    [{ done: "words" }, { done: null }],
  );
});

test("a program's variables do not act on its supervisor", async (t) => {
  const folder = scratch();
  writeFileSync(join(folder, "libgcc_s.so.1"), "what a program could leave in a folder that it may write");
  const { probe } = await prober(probing(t, { read: [folder] }, { env: { LD_LIBRARY_PATH: folder } }));
  assert.equal((await probe("environment")).done.LD_LIBRARY_PATH, folder);
});

test("memory, output and children are limited", async (t) => {
  const folder = scratch();
  const { probe, call } = await prober(probing(t, { memory: "128 MiB", children: 2, write: [folder] }));
  assert.deepEqual(
    [await probe("allocate", 16), await probe("allocate", 256)],
    [{ done: 16 << 20 }, { denied: "MemoryError" }],
  );
  assert.deepEqual([await probe("spawn"), await probe("chatter")], [{ done: 0 }, { done: 1 << 20 }]);
  assert.match(assertEnds(await call("babble"), "UPSTREAM_ERROR").error.message, /stdout is no JSON/);
  assert.match(
    assertEnds(await call("swarm", join(folder, "pids")), "UPSTREAM_ERROR").error.message,
    /more processes than `sandbox.children`/,
  );
  await until(() => !pidsIn(join(folder, "pids")).some(isAlive));
});

test("neither a program nor its child outlives its time, or the gateway", async (t) => {
  const folder = scratch();
  const [late, orphaned] = [join(folder, "late"), join(folder, "orphaned")];
  const sandbox = { write: [folder], children: 1 };
  assertEnds(await (await prober(probing(t, sandbox, { timeout: "2s" }))).call("escape", late), "TIMEOUT");
  assert.equal(pidsIn(late).length, 2);
  await until(() => !pidsIn(late).some(isAlive));

  assert.ok(!isAlive((await (await prober(probing(t, "none"))).probe("detach")).done));

  const gateway = await prober(probing(t, sandbox, { timeout: "10m" }));
  gateway.call("escape", orphaned).catch(() => {});
  await until(() => pidsIn(orphaned).length === 2);
  await gateway.kill();
  await until(() => !pidsIn(orphaned).some(isAlive));
});

test("no grant can cover the project's keys, store or settings", async (t) => {
  for (const sandbox of [
    { read: ["."] },
    { read: ["/"] },
    { read: [".reach/master.key"] },
    { write: ["receptors"] },
    { read: ["receptors/.."] },
  ]) {
    assert.match(
      await probing(t, sandbox).failure("check"),
      /the sandbox would let the program (read|change)/,
      JSON.stringify(sandbox),
    );
  }
  const folder = probing(t, { read: ["data"] });
  mkdirSync(join(folder.cwd, "data"));
  const { call } = await prober(folder);
  rmSync(join(folder.cwd, "data"), { recursive: true });
  symlinkSync(".reach", join(folder.cwd, "data"));
  assert.match(
    assertEnds(await call("list", "data"), "UPSTREAM_REJECTED").error.message,
    /would let the program read .reach/,
  );

  const withKey = probing(t, { read: ["data"] });
  withKey.write("data/key", "another receptor's key");
  withKey.write("receptors/z.yaml", {
    id: "z",
    type: "http",
    base_url: "http://127.0.0.1:1",
    auth: { type: "bearer", token: { file: "data/key" } },
    operations: [],
  });
  assert.match(
    (await (await prober(withKey)).call("read", "data/key")).error.message,
    /would let the program read data\/key/,
  );
  assert.match(await probing(t, {}, { command: "python3 probe.py" }).failure("check"), /no shell splits it/);
});

test("init makes a receptor of a command line", async (t) => {
  const folder = project(t, { settings: {} });
  copyFileSync(PROBE, join(folder.cwd, "my tool.py"));
  await folder.init("process", "--spec", `${PYTHON} 'my tool.py'`, "--writes", "execute");
  assert.deepEqual((await (await folder.serve()).use("run", { action: "read", target: "reach.yaml" })).data, DENIED);
  assert.match(
    await folder.failure("init", "--source", "process", "--name", "other", "--spec", "no-such-program"),
    /no program `no-such-program`/,
  );
});

test("init grants what a shell script or a virtual environment needs", async (t) => {
  const folder = project(t, { settings: {} });
  writeFileSync(join(folder.cwd, "echo.sh"), "#!/bin/sh\n/bin/cat | /bin/cat\n", { mode: 0o755 });
  await folder.init("process", "--spec", "echo.sh", "--writes", "execute");
  execFileSync(PYTHON, ["-m", "venv", "--without-pip", join(folder.cwd, "venv")]);
  await folder.reach([
    "init",
    "--source",
    "process",
    "--name",
    "py",
    "--spec",
    `venv/bin/python ${PROBE}`,
    "--writes",
    "execute",
  ]);
  const call = async (tool, args) =>
    (await folder.reach(["call", tool, "--as", "app", "--args", JSON.stringify(args)])).data;
  assert.deepEqual([await call("api__run", { a: 1 }), await call("py__run", { action: "spawn" })], [{ a: 1 }, DENIED]);
});
