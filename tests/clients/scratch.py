"""A scratch project that the built binary serves, and servers on loopback for it to talk to."""

import json
import os
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import httpx2
import uvicorn

REACH = os.environ["REACH_BIN"]

# In seconds. Only a test that fails waits this long.
PATIENCE = 60

# Every caller has its name as its key.
KEYS = {"APP": "app", "OTHER": "other", "LEAD": "lead"}
SETTINGS = {
    "version": 1,
    "listen": "127.0.0.1:0",
    "agents": {name: {"key": {"env": name.upper()}, "roles": ["worker"]} for name in ["app", "other"]},
    "people": {"lead": {"key": {"env": "LEAD"}, "roles": ["operations"]}},
    "roles": {"worker": {"allow": ["*"]}, "operations": {"approve": ["*"]}},
}


def until(look):
    """The first truthy value of `look`, for a change that nothing announces."""
    end = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.02)
    return found


@contextmanager
def listen(make_app):
    """Serves the ASGI application that `make_app` makes of its own URL, and gives that URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(make_app(url), log_config=None, ws="none", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            until(lambda: server.started)
            yield url
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


class Project:
    def __init__(self, folder, secrets, **settings):
        self.folder, self.env, self.url = folder, KEYS | secrets, None
        self.write("reach.yaml", SETTINGS | settings)

    def write(self, name, content):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(json.dumps(content))

    def reach(self, *args):
        done = subprocess.run(
            [REACH, "--json", *args],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            check=False,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    @contextmanager
    def serve(self):
        command = [REACH, "--json", "serve"]
        with subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, text=True) as process:
            try:
                self.url = json.loads(process.stdout.readline())["url"]
                yield self
            finally:
                process.kill()

    def rest(self, method, path, body=None, key="app"):
        headers = {"Authorization": f"Bearer {key}"}
        reply = httpx2.request(method, self.url + path, json=body, headers=headers, timeout=PATIENCE, trust_env=False)
        assert reply.status_code == 200, reply.text
        return reply.json()
