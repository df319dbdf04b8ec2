"""A gateway and a small shop for it to call, both on free loopback ports."""

import json
import os
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

REACH = Path(os.environ["REACH_BIN"]).absolute()

# In seconds. Only a test that fails waits this long.
PATIENCE = 120


@dataclass
class Request:
    path: str
    body: Any
    authorization: str | None
    call_id: str | None


@dataclass
class Shop:
    url: str = ""
    requests: list[Request] = field(default_factory=list)


@contextmanager
def shop() -> Iterator[Shop]:
    """Answers with the path and the body that it got, but hangs up on `/parcels`, which leaves a write in doubt."""
    opened = Shop()

    class Handler(BaseHTTPRequestHandler):
        def answer(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
            # A request that takes this server for a proxy has a whole URL here.
            path = urlsplit(self.path).path
            opened.requests.append(Request(path, body, self.headers["authorization"], self.headers["x-request-id"]))
            if path == "/parcels":
                return
            reply = json.dumps({"path": path, "got": body}).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_POST = answer

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        opened.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield opened
        finally:
            server.shutdown()


@dataclass
class Gateway:
    url: str
    client: httpx.Client

    def send(self, key: str, method: str, path: str, body: object = None) -> httpx.Response:
        return self.client.request(method, path, json=body, headers={"authorization": f"Bearer {key}"})

    def ask(self, key: str, method: str, path: str, body: object = None) -> Any:
        reply = self.send(key, method, path, body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def call(self, key: str, tool: str, arguments: object, **more: object) -> Any:
        return self.ask(key, "POST", "/v1/calls", {"tool": tool, "arguments": arguments, **more})


@contextmanager
def serve(folder: Path, env: Mapping[str, str]) -> Iterator[Gateway]:
    with subprocess.Popen([REACH, "serve", "--json"], cwd=folder, env=env, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            url = json.loads(process.stdout.readline())["url"]
            with httpx.Client(base_url=url, trust_env=False, timeout=PATIENCE) as client:
                yield Gateway(url, client)
        finally:
            process.terminate()


def reach(folder: Path, env: Mapping[str, str], *args: str, stdin: str = "", under: Sequence[str] = ()) -> Any:
    """What a command prints as JSON. `under` is a program that starts it."""
    command = [*under, str(REACH), "--json", *args]
    done = subprocess.run(
        command, cwd=folder, env=env, input=stdin, capture_output=True, text=True, check=False, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)
