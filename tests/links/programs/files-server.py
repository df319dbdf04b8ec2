"""An MCP server over stdio that does one thing at a time, to whatever file it is told."""

import json
import os
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ACTIONS: dict[str, Callable[..., Any]] = {
    "read": lambda path: Path(path).read_text(errors="replace"),
    "write": lambda path: Path(path).write_text("changed"),
    "mkdir": os.mkdir,
    "remove": os.remove,
    "rename": os.rename,
    "link": os.link,
    "symlink": os.symlink,
    "connect": lambda port: socket.create_connection(("127.0.0.1", port)).close(),
    "pid": os.getpid,
    "sleep": lambda seconds, begun: (Path(begun).touch(), time.sleep(seconds))[1],
}
TOOL = {"name": "act", "inputSchema": {"type": "object", "properties": {"action": {}, "targets": {}}}}


def act(action: str, targets: list[Any]) -> dict[str, Any]:
    try:
        return {"done": ACTIONS[action](*targets)}
    except OSError as error:
        return {"denied": type(error).__name__}


for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    result: dict[str, Any] = {"supportedVersions": ["2026-07-28"], "tools": [TOOL]}
    if request["method"] == "tools/call":
        result = {"content": [], "structuredContent": act(**request["params"]["arguments"])}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
