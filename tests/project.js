// A scratch project, served by the built binary.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

const REACH = process.env.REACH_BIN;

/** Only a test that fails waits this long. */
const PATIENCE_MS = 90_000;

/** A server on loopback that lasts as long as the test, and its URL. */
export async function listen(t, handler) {
  const server = createServer(handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { server, port: server.address().port, url: `http://127.0.0.1:${server.address().port}` };
}

const folders = [];
process.on("exit", () => folders.forEach((folder) => rmSync(folder, { recursive: true, force: true })));

/** A folder that is removed once the test's processes have been stopped. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "reach-"));
  folders.push(folder);
  return folder;
}

/** The first truthy value of `look`, for a change that nothing announces. */
export async function until(look) {
  for (const end = Date.now() + PATIENCE_MS; ; await setTimeout(25)) {
    const found = await look();
    if (found) return found;
    assert.ok(Date.now() < end, `never came true: ${look}`);
  }
}

/** A result's code, or its status if it has no error. */
export const gist = (result) => result.error?.code ?? result.status;

export function assertEnds(result, expected) {
  assert.equal(gist(result), expected, JSON.stringify(result).slice(0, 2000));
  return result;
}

/**
 * The agent `app` and the person `lead` have their names as keys. Without `settings`, there is no reach.yaml yet.
 * `launcher` is a command that the binary is run by.
 */
export function project(t, { settings, receptor, secrets = {}, launcher = [] } = {}) {
  const [program, ...leading] = [...launcher, REACH];
  const cwd = scratch();
  const env = { APP: "app", LEAD: "lead", ...secrets };
  const write = (name, content) => {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), content.constructor === Object ? JSON.stringify(content) : content);
  };
  const base = {
    version: 1,
    listen: "127.0.0.1:0",
    agents: { app: { key: { env: "APP" }, roles: ["worker"], may: ["name_users", "relay_confirmation"] } },
    people: { lead: { key: { env: "LEAD" }, roles: ["operations"] } },
    roles: { worker: { allow: ["*"] }, operations: { approve: ["*"] } },
  };
  if (settings) write("reach.yaml", { ...base, ...settings });
  if (receptor) write("receptors/api.yaml", { id: "api", type: "http", ...receptor });

  const run = (args, more) =>
    new Promise((resolve) => {
      const options = { cwd, env: { ...env, ...more }, maxBuffer: Infinity };
      execFile(program, [...leading, ...args], options, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, stdout, stderr }),
      );
    });
  const reach = async (args, more) => {
    const { code, stdout, stderr } = await run(["--json", ...args], more);
    assert.equal(code, 0, stdout + stderr);
    return JSON.parse(stdout);
  };
  const self = {
    cwd,
    env,
    write,
    run,
    reach,
    read: (name) => readFileSync(join(cwd, name), "utf8"),
    edit: (name, from, to) => write(name, self.read(name).replace(from, to)),
    init: (source, ...flags) => reach(["init", "--source", source, "--name", "api", ...flags]),
    tools: async () =>
      Object.fromEntries((await reach(["tools", "--format", "mcp"])).tools.map((tool) => [tool.name, tool])),

    /** What a command that must fail says. */
    async failure(...args) {
      const { code, stdout, stderr } = await run(args);
      assert.equal(code, 1, stdout + stderr);
      return stdout + stderr;
    },

    async serve() {
      const child = spawn(program, [...leading, "--json", "serve"], { cwd, env, stdio: ["ignore", "pipe", "pipe"] });
      const ended = once(child, "close");
      let log = "";
      child.stderr.on("data", (chunk) => (log += chunk));
      const kill = (signal = "SIGKILL") => (child.kill(signal), ended);
      t.after(() => kill());
      const failed = ended.then(() => assert.fail(log));
      const { url } = JSON.parse(await Promise.race([once(createInterface(child.stdout), "line"), failed]));
      const post = (key, path, body, signal) =>
        fetch(url + path, {
          method: "POST",
          headers: { authorization: `Bearer ${key}` },
          body: typeof body === "string" ? body : JSON.stringify(body),
          signal,
        });
      return {
        ...self,
        url,
        pid: child.pid,
        post,
        kill,
        log: () => log,
        call: async (tool, user) => (await post("app", "/v1/calls", { tool, context: { user } })).json(),
        /** Calls an operation of the receptor `api`. */
        use: async (id, args = {}) => (await post("app", "/v1/calls", { tool: `api__${id}`, arguments: args })).json(),
        /** The same, from JSON text to JSON text, in which numbers keep their digits. */
        useExactly: async (id, args) =>
          (await post("app", "/v1/calls", `{"tool":"api__${id}","arguments":${args}}`)).text(),
      };
    },
  };
  return self;
}

export const serve = (t, options) => project(t, { settings: {}, ...options }).serve();
