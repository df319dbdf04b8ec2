"""nginx as the upstream of every contender, and as the least that a proxy can cost."""

from contextlib import AbstractContextManager
from pathlib import Path

from bench import programs
from bench.calls import ORDER
from bench.server import HOST, Server, serve, unused_port

# By default nginx closes a connection after 1,000 requests.
KEEP_ALIVE = "keepalive_requests 2000000000; keepalive_timeout 1h;"


def origin(folder: Path, body: str = ORDER) -> AbstractContextManager[Server]:
    return _start(folder, location=f"default_type application/json; return 200 '{body}';")


def proxy(folder: Path, upstream: int) -> AbstractContextManager[Server]:
    return _start(
        folder,
        location="proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection '';",
        upstreams=f"upstream origin {{ server {HOST}:{upstream}; keepalive 128; {KEEP_ALIVE} }}",
    )


def _start(folder: Path, location: str, upstreams: str = "") -> AbstractContextManager[Server]:
    port = unused_port()
    lines = [
        # One process does all the work, so its CPU time is all of nginx's.
        "master_process off;",
        "daemon off;",
        "pid nginx.pid;",
        "events { worker_connections 4096; }",
        "http {",
        "access_log off;",
        KEEP_ALIVE,
        # The built-in paths are for root only.
        *(f"{module}_temp_path spool;" for module in ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")),
        upstreams,
        f"server {{ listen {HOST}:{port}; location / {{ {location} }} }}",
        "}",
    ]
    folder.mkdir()
    (folder / "nginx.conf").write_text("\n".join(lines))
    return serve([programs.find("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder, port)
