// A scratch project, served by the built binary.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

const REACH = process.env.REACH_BIN;

/** A server on loopback that lasts as long as the test, and its URL. */
export async function listen(t, handler) {
  const server = createServer(handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { server, url: `http://127.0.0.1:${server.address().port}` };
}

/** Serves the receptor `api`. The agent `app` and the person `lead` have their names as keys. */
export async function serve(t, { settings = {}, receptor, secrets = {} }) {
  const cwd = mkdtempSync(join(tmpdir(), "reach-"));
  const env = { APP: "app", LEAD: "lead", ...secrets };
  const base = {
    version: 1,
    listen: "127.0.0.1:0",
    agents: { app: { key: { env: "APP" }, roles: ["worker"], may: ["name_users", "relay_confirmation"] } },
    people: { lead: { key: { env: "LEAD" }, roles: ["operations"] } },
    roles: { worker: { allow: ["*"] }, operations: { approve: ["*"] } },
  };
  mkdirSync(join(cwd, "receptors"));
  writeFileSync(join(cwd, "reach.yaml"), JSON.stringify({ ...base, ...settings }));
  writeFileSync(join(cwd, "receptors", "api.yaml"), JSON.stringify({ id: "api", type: "http", ...receptor }));
  const gateway = spawn(REACH, ["--json", "serve"], { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
  t.after(async () => {
    gateway.kill("SIGKILL");
    await once(gateway, "exit");
    rmSync(cwd, { recursive: true });
  });
  const { url } = JSON.parse(await once(createInterface(gateway.stdout), "line"));
  const post = (key, path, body) =>
    fetch(url + path, { method: "POST", headers: { authorization: `Bearer ${key}` }, body: JSON.stringify(body) });
  return {
    url,
    post,
    call: async (tool, user) => (await post("app", "/v1/calls", { tool, context: { user } })).json(),
    reach: async (args, more) => JSON.parse((await promisify(execFile)(REACH, ["--json", ...args], { cwd, env: { ...env, ...more } })).stdout),
  };
}
