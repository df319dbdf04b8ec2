"""Answers with the payload that a call names: once as a `process`, or with the argument `mcp` as an MCP server."""

import json
import sys
from typing import Any

from bench.limits import payloads

TOOLS = [{"name": "read", "description": "Read.", "inputSchema": {"type": "object", "additionalProperties": True}}]


def result_of(method: str, params: dict[str, Any]) -> bytes:
    if method == "tools/call":
        return b'{"content":[{"type":"text","text":%s}]}' % payloads.make(**params["arguments"])
    server = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "bench"}}
    return json.dumps({"tools": TOOLS} if method == "tools/list" else server).encode()


def serve_mcp() -> None:
    for line in sys.stdin:
        message = json.loads(line)
        if "id" in message:
            result = result_of(message["method"], message.get("params") or {})
            sys.stdout.buffer.write(b'{"jsonrpc":"2.0","id":%d,"result":%s}\n' % (message["id"], result))
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    if sys.argv[1:] == ["mcp"]:
        serve_mcp()
    else:
        sys.stdout.buffer.write(payloads.make(**json.load(sys.stdin)))
