// Where the gateway of a test runs. With REACH_CONSOLE=proxied, that is on PostgreSQL, behind HTTPS and under a path.

import { storeUrl } from "../cluster/cluster.js";
import { freePort, postgres } from "../links/servers.js";
import { nginx } from "../systems/nginx.js";

export const isProxied = process.env.REACH_CONSOLE === "proxied";

// Each proxy makes its own certificate, and Node takes further authorities only when it starts.
if (isProxied) process.env.NODE_TLS_REJECT_UNAUTHORIZED = "0";

/** Settings that put the gateway under a path at `localhost`, which for a browser is another site than 127.0.0.1. */
export async function underPath(t) {
  const port = await freePort();
  const origin = isProxied ? (await nginx(t, `http://127.0.0.1:${port}`)).url : `http://localhost:${port}`;
  return { listen: `127.0.0.1:${port}`, public_url: `${origin}/reach` };
}

/** What the switch adds to a project. A test that has chosen its own address keeps that. */
export async function deployment(t, settings) {
  if (!isProxied) return {};
  const address = settings?.public_url ? {} : await underPath(t);
  return {
    settings: { ...address, store: { env: "STORE" } },
    secrets: { STORE: storeUrl(await postgres(t)), REACH_MASTER_KEY: "only for the tests of the console" },
  };
}
