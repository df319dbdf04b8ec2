// The official MCP conformance suite, against the gateway as a server and as a client. docs/mcp.md says what is left out.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { request as forward } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { listen, project } from "../project.js";
import { overHttp, textBlock } from "./programs/tools.js";

const SUITE = join(import.meta.dirname, "../node_modules/@modelcontextprotocol/conformance/dist/index.js");

const IN_BOTH_ERAS = [
  "tools-list",
  "tools-call-simple-text",
  "tools-call-image",
  "tools-call-audio",
  "tools-call-embedded-resource",
  "tools-call-mixed-content",
  "tools-call-error",
  "tools-call-with-progress",
  "dns-rebinding-protection",
];

const AS_SERVER = {
  "2025-11-25": ["server-initialize", "ping", ...IN_BOTH_ERAS],
  "2026-07-28": [
    "server-stateless",
    "caching",
    "http-header-validation",
    "server-sse-multiple-streams",
    "tasks-lifecycle",
    "tasks-capability-negotiation",
    "tasks-wire-fields",
    "tasks-request-state-removal",
    "tasks-request-headers",
    "tasks-dispatch-and-envelope",
    "tasks-mrtr-composition",
    ...IN_BOTH_ERAS,
  ],
};

const AS_CLIENT = {
  "2025-11-25": ["initialize", "tools_call"],
  "2026-07-28": [
    "tools_call",
    "request-metadata",
    "http-standard-headers",
    "http-custom-headers",
    "http-invalid-tool-headers",
    "sep-2322-client-request-state",
    "json-schema-ref-no-deref",
    "auth/client-credentials-basic",
  ],
};

/** The checks within those scenarios that need what the gateway does not offer. The suite fails if one begins to pass. */
const LEFT_OUT = [
  "server-stateless:sep-2575-server-rejects-undeclared-capability",
  "server-stateless:sep-2575-missing-capability-http-400",
  "caching:sep-2549-prompts-list-caching-hints",
  "caching:sep-2549-resources-list-caching-hints",
  "caching:sep-2549-resources-templates-list-caching-hints",
  "tasks-lifecycle:sep-2663-tasks-get-status-failed",
];

const image = { type: "image", mimeType: "image/png", data: "AP8=" };
const resource = { type: "resource", resource: { uri: "test://note", mimeType: "text/plain", text: "A note." } };
const RESULTS = {
  test_simple_text: { content: [textBlock("Some text.")] },
  test_image_content: { content: [image] },
  test_audio_content: { content: [{ ...image, type: "audio", mimeType: "audio/wav" }] },
  test_embedded_resource: { content: [resource] },
  test_multiple_content_types: { content: [textBlock("Three kinds."), image, resource] },
  test_error_handling: { content: [textBlock("It went wrong.")], isError: true },
  test_tool_with_progress: { content: [textBlock("Done.")] },
  test_logging_tool: { content: [textBlock("Nothing is logged.")] },
  test_streaming_elicitation: { content: [textBlock("Nothing is asked.")] },
};

const says = (text) => ({ content: [textBlock(text)] });

/** The tools of the `tasks-*` scenarios: the arguments of each, what it does, and the operator's settings for it. */
const JOBS = {
  greet: { properties: { name: { type: "string" } }, run: ({ name }) => says(`Hello, ${name}!`) },
  slow_compute: {
    settings: { background: true },
    properties: { seconds: { type: "number" }, label: { type: "string" } },
    run: ({ seconds }, signal) => setTimeout(seconds * 1000, says("Computed."), { signal, ref: false }),
  },
  failing_job: { settings: { background: true }, run: () => RESULTS.test_error_handling },
  protocol_error_job: { settings: { background: true }, run: () => Promise.reject(new Error("It broke.")) },
  // The gateway asks for the confirmation, and for the missing name, before there is a task.
  confirm_delete: {
    settings: { level: "require-confirm", confirm_by: "user" },
    properties: { filename: { type: "string" } },
    run: () => says("Deleted."),
  },
  test_tool_with_task: {
    settings: { background: true },
    properties: { name: { type: "string" } },
    required: ["name"],
    run: ({ name }) => says(`Hello, ${name}!`),
  },
};

function conform(cwd, ...args) {
  return new Promise((resolve) =>
    execFile(process.env.NODE_22, [SUITE, ...args], { cwd }, (error, stdout, stderr) =>
      resolve({ error, said: stdout + stderr }),
    ),
  );
}

function assertPasses({ error, said }) {
  assert.ok(!error && /Passed: [1-9]/.test(said), said);
}

test("as a server", async (t) => {
  const names = Object.keys({ ...RESULTS, ...JOBS });
  const schema = ({ properties, required } = {}) => ({ type: "object", properties, required });
  const list = () => ({ tools: names.map((name) => ({ name, inputSchema: schema(JOBS[name]) })) });
  const call = async ({ name, arguments: args, _meta: { progressToken } = {} }, { notify, signal }) => {
    if (JOBS[name]) return JOBS[name].run(args, signal);
    for (const progress of progressToken ? [0, 50, 100] : [])
      await notify({ method: "notifications/progress", params: { progressToken, progress, total: 100 } });
    return RESULTS[name];
  };
  const operations = names.map((id) => ({ id, expose_as: id, level: "read", ...JOBS[id]?.settings }));
  const receptor = { type: "mcp", base_url: (await listen(t, overHttp("current", { list, call }))).url, operations };
  // The suite cannot send a key, so this adds one and changes nothing else.
  const { url } = await listen(t, (request, response) => {
    const options = { method: request.method, headers: { ...request.headers, authorization: "Bearer app" } };
    request.pipe(
      forward(gateway.url + request.url, options, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
      ),
    );
  });
  const folder = project(t, { settings: { loop_guard: false, allowed_origins: [url] }, receptor });
  await folder.init("mcp");
  const gateway = await folder.serve();
  for (const [version, scenarios] of Object.entries(AS_SERVER)) {
    for (const scenario of scenarios) {
      await t.test(`${scenario} in ${version}`, async () => {
        folder.write("baseline.yml", { server: LEFT_OUT.filter((check) => check.startsWith(`${scenario}:`)) });
        assertPasses(
          await conform(
            folder.cwd,
            "server",
            "--url",
            `${url}/mcp`,
            "--scenario",
            scenario,
            "--spec-version",
            version,
            // An extension belongs to no revision, so its scenarios are otherwise skipped.
            ...(scenario.startsWith("tasks-") ? ["--force"] : []),
            "--expected-failures",
            "baseline.yml",
          ),
        );
      });
    }
  }
});

test("as a client", async (t) => {
  const [{ cwd }, command] = [
    project(t),
    `${process.execPath} ${join(import.meta.dirname, "programs/conformance-client.js")}`,
  ];
  for (const [version, scenarios] of Object.entries(AS_CLIENT)) {
    for (const scenario of scenarios) {
      await t.test(`${scenario} in ${version}`, async () => {
        assertPasses(
          await conform(
            cwd,
            "client",
            "--command",
            command,
            "--scenario",
            scenario,
            "--spec-version",
            version,
            "--force",
          ),
        );
      });
    }
  }
});
