// What the conformance suite runs as a client: it imports the server whose URL it is given, and calls every tool.

import { project } from "../../project.js";

const { toolCalls, client_id, client_secret } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const [url, endings] = [process.argv.at(-1), []];
const receptor = { type: "mcp", base_url: url };
if (client_secret) {
  // The gateway is told its token endpoint, as an operator would tell it.
  const read = async (address) => (await fetch(address)).json();
  const [issuer] = (await read(new URL("/.well-known/oauth-protected-resource/mcp", url))).authorization_servers;
  const { token_endpoint } = await read(new URL("/.well-known/oauth-authorization-server", issuer));
  receptor.auth = {
    type: "oauth2",
    grant: "client_credentials",
    token_url: token_endpoint,
    client_id,
    client_secret: { env: "SECRET" },
  };
}
const folder = project(
  { after: (ending) => endings.push(ending) },
  { settings: {}, receptor, secrets: { SECRET: client_secret } },
);

// Several scenarios have no tool that could be imported, and are over once the list has been asked for.
if ((await folder.run(["init", "--source", "mcp", "--name", "api", "--writes", "execute"])).code === 0) {
  const gateway = await folder.serve();
  const sample = ({ required = [], properties }) =>
    Object.fromEntries(required.map((name) => [name, properties[name].type === "string" ? "a" : 2]));
  const all = Object.values(await folder.tools()).map(({ name, inputSchema }) => ({
    name: name.replace("api__", ""),
    arguments: sample(inputSchema),
  }));
  for (const call of toolCalls ?? all) console.log(JSON.stringify(await gateway.use(call.name, call.arguments)));
}
await Promise.all(endings.map((ending) => ending()));
