// An MCP server made with the official SDK of either era, over HTTP or stdio.

import { randomUUID } from "node:crypto";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { Server as OlderServer } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { Server, createMcpHandler } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

import { OPERATIONS, TEXT, act } from "../desk.js";

export const textBlock = (text) => ({ type: "text", text });

/** `tools` has `list()`, and `call(params, { credential, signal, notify })`. */
function server(era, tools) {
  const made = new (era === "current" ? Server : OlderServer)(
    { name: "test", version: "1" },
    { capabilities: { tools: { listChanged: true } } },
  );
  made.setRequestHandler(era === "current" ? "tools/list" : ListToolsRequestSchema, ({ params }) =>
    tools.list(params?.cursor),
  );
  made.setRequestHandler(
    era === "current" ? "tools/call" : CallToolRequestSchema,
    ({ params }, { mcpReq, http, ...older }) =>
      tools.call(params, {
        credential:
          http?.req?.headers.get("authorization") ?? older.requestInfo?.headers.authorization ?? process.env.KEY,
        signal: mcpReq?.signal ?? older.signal,
        notify: mcpReq?.notify ?? older.sendNotification,
      }),
  );
  return made;
}

/** In the older era the server has `sessions`, which a test can clear as a restart would. */
export function overHttp(era, tools, sessions = new Map()) {
  if (era === "current") return toNodeHandler(createMcpHandler(() => server(era, tools), { legacy: "reject" }));
  return async (request, response) => {
    const id = request.headers["mcp-session-id"];
    if (id) return sessions.has(id) ? sessions.get(id).handleRequest(request, response) : response.writeHead(404).end();
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await server(era, tools).connect(transport);
    await transport.handleRequest(request, response);
  };
}

export function overStdio(era, tools) {
  return era === "current"
    ? serveStdio(() => server(era, tools), { legacy: "reject" })
    : server(era, tools).connect(new StdioServerTransport());
}

/** The contract's tools. */
export const desk = (effects, afterwards) => ({
  list: () => ({ tools: Object.keys(OPERATIONS).map((name) => ({ name, inputSchema: { type: "object", ...TEXT } })) }),
  call: ({ name, arguments: { text } }, { credential }) =>
    act(name, text, { effects, credential }).then(
      (text) => (afterwards?.(name), { content: [textBlock(JSON.stringify({ text }))] }),
      ({ message }) => ({ content: [textBlock(message)], isError: true }),
    ),
});
