"""A gateway in front of a shop's refunds, with one server on loopback that stands in for the shop and every chat."""

import json
import os
import socket
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx

PATIENCE = 20
MARKUP = "<!channel> <@all> [a](b) *c* <at id=all></at> {{DATE(0)}}"
SECRETS = {
    "TOKEN": "the-bots-token",
    "SIGNING": "the-signing-secret",
    "ENCRYPT_KEY": "the-encrypt-key",
    "VERIFICATION": "the-verification-token",
    "PASSWORD": "the-mail-password",
    "SHOP_TOKEN": "the-shops-token",
}
CALLERS = ["bot", "retailer", "lead", "teller", "boss"]
ENV = SECRETS | {name.upper(): name for name in CALLERS}

SETTINGS = """version: 1
loop_guard: false
tenants: { retail: {} }
agents:
  bot: { key: { env: BOT }, roles: [worker] }
  retailer: { key: { env: RETAILER }, roles: [worker], tenant: retail }
people:
  lead: { key: { env: LEAD }, roles: [operations] }
  teller: { key: { env: TELLER }, roles: [finance] }
  boss: { key: { env: BOSS }, roles: [managers] }
roles:
  worker: { allow: ["*"] }
  operations: { approve: ["*"], admin: true }
  finance: { approve: ["*"] }
  managers: { approve: ["*"] }
"""
CHAINS = {
    "both": {"steps": [{"role": "operations"}, {"role": "finance"}]},
    "brief": {"steps": [{"role": "operations"}], "expiry": "2s"},
    "nagging": {"steps": [{"role": "operations"}], "remind": "1s"},
    "rising": {"steps": [{"role": "operations"}], "escalate": {"after": "1s", "to": "managers"}},
}
LOOKUPS = {"order": {"tool": "shop__order", "arguments": {"id": "args.order"}}}
REFUNDS = {
    "refund": {},
    "priced": {"lookups": LOOKUPS, "summary": "Refund {args.order}, which cost {lookups.order.total}."},
    "quoting": {"summary": "Refund {args.order} to {args.card} with {args.api_key}: {args.note}"},
    "looking": {"lookups": LOOKUPS, "summary": "Refund {args.order}: {lookups.order}"},
} | {chain: {"approve": chain} for chain in CHAINS}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def env(name):
    return {"env": name}


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: dict | None
    is_taken: bool = True

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)


class Inbox:
    """What has arrived, and a way to wait for more."""

    def __init__(self):
        self.items, self.changed = [], threading.Condition()

    def put(self, item):
        with self.changed:
            self.items.append(item)
            self.changed.notify_all()

    def wait(self, fits=lambda _: True, count=1):
        with self.changed:
            arrived = self.changed.wait_for(lambda: sum(map(fits, self.items)) >= count, PATIENCE)
            assert arrived, f"the last to arrive were {self.items[-4:]}"
            return [item for item in self.items if fits(item)][count - 1]


class World(ThreadingHTTPServer):
    """`/shop` is the upstream, `/slack` and `/feishu` are those APIs, and any other path is a webhook."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.inbox = Inbox()
        self.order = {"total": 100}
        # For a path, what its next request is told inside a 200.
        self.errors = {}
        # For a path, what its next request waits for before it takes effect.
        self.delays = {}

    def reply_to(self, request):
        self.delays.pop(request.path, lambda: None)()
        if error := self.errors.pop(request.path, None):
            request.is_taken = False
            return error
        if request.path.startswith("/shop"):
            return self.order if request.method == "GET" else {"refunded": True}
        if request.path.startswith("/slack/"):
            return {"ok": True, "channel": "C1", "ts": message_id(request)}
        if request.path.endswith("/tenant_access_token/internal"):
            is_known = request.body == {"app_id": "cli_1", "app_secret": SECRETS["TOKEN"]}
            return {"code": 0, "tenant_access_token": "t-1"} if is_known else {"code": 10014, "msg": "invalid"}
        return {"code": 0, "errcode": 0, "data": {"message_id": message_id(request)}}

    def wait(self, path, *texts, count=1):
        """The request that was taken at or below `path` and has all these `texts`."""
        return self.inbox.wait(lambda request: matches(request, path, texts), count)

    def seen(self, path, *texts):
        return [request for request in self.inbox.items if matches(request, path, texts)]


def matches(request, path, texts):
    return request.is_taken and request.path.startswith(path) and all(text in request.text for text in texts)


def message_id(request):
    return f"m{id(request)}"


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body, target = self.rfile.read(int(self.headers.get("content-length", 0))), urlsplit(self.path)
        query = dict(parse_qsl(target.query))
        request = Request(self.command, target.path, query, self.headers, json.loads(body or "null"))
        reply = json.dumps(self.server.reply_to(request)).encode()
        self.server.inbox.put(request)
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *_):
        pass


def write_project(folder, url, approval, settings=""):
    """`approval` has `@` for the `url` of the stand-in."""
    texts = {name: {"type": "string"} for name in ["order", "note", "card", "api_key"]}
    refund = {"method": "POST", "path": "/refunds", "description": "Refund money.", "sensitive": ["card"]}
    order = {"id": "order", "method": "GET", "path": "/orders/{id}", "sensitive": ["pin"]}
    operations = [order | {"parameters": {"properties": {"id": {"type": "string"}}}}]
    operations += [{"id": name, "parameters": {"properties": texts}} | refund | keys for name, keys in REFUNDS.items()]
    shop = {"id": "shop", "type": "http", "base_url": f"{url}/shop", "operations": operations}
    shop["auth"] = {"type": "bearer", "token": env("SHOP_TOKEN")}
    (folder / "receptors").mkdir()
    (folder / "receptors/shop.yaml").write_text(json.dumps(shop))
    approval = json.dumps({"chains": CHAINS} | approval).replace('"@/', f'"{url}/')
    (folder / "reach.yaml").write_text(f"{SETTINGS}{settings}approval: {approval}\n")


def reach(folder, *arguments):
    command = [os.environ["REACH_BIN"], *arguments]
    return subprocess.run(command, check=False, cwd=folder, env=ENV, capture_output=True, text=True, timeout=PATIENCE)


@dataclass
class Held:
    id: str
    arguments: dict
    summary: str
    url: str


class Desk:
    def __init__(self, folder, client, world, log):
        self.folder, self.client, self.world, self.log = folder, client, world, log
        self.orders = 0

    def ask(self, caller, method, path, body=None):
        response = self.client.request(method, path, json=body, headers={"authorization": f"Bearer {caller}"})
        assert response.status_code == 200, response.text
        return response.json()

    def hold(self, tool="refund", caller="bot", **arguments):
        self.orders += 1
        arguments = {"order": f"A{self.orders:03}"} | arguments
        result = self.ask(caller, "POST", "/v1/calls", {"tool": f"shop__{tool}", "arguments": arguments})
        assert result["status"] == "pending", result
        return Held(result["call_id"], arguments, result["approval"]["summary"], result["approval"]["url"])

    def decide(self, person, held, verdict, **body):
        return self.ask(person, "POST", f"/v1/calls/{held.id}/{verdict}", body)

    def end_of(self, held):
        """The code that the call ends with, or else its status."""
        result = self.ask("bot", "GET", f"/v1/calls/{held.id}?wait=10s")
        return (result.get("error") or {}).get("code", result["status"])

    def refunds(self, held):
        return [request.body for request in self.world.seen("/shop/refunds", held.arguments["order"])]


@contextmanager
def open_desk(folder, approval, settings=""):
    with World() as world:
        threading.Thread(target=world.serve_forever, args=[0.02], daemon=True).start()
        address = f"127.0.0.1:{free_port()}"
        write_project(folder, world.url, approval, f"listen: {address}\npublic_url: http://{address}\n{settings}")
        command, pipe, log = [os.environ["REACH_BIN"], "serve", "--json"], subprocess.PIPE, Inbox()
        with subprocess.Popen(command, cwd=folder, env=ENV, stdout=pipe, stderr=pipe, text=True) as process:
            reader = threading.Thread(target=lambda: [log.put(line) for line in process.stderr])
            reader.start()
            try:
                started = process.stdout.readline()
                assert '"url"' in started, started or log.wait()
                # The gateway may close a connection on which it has refused a request without reading it.
                options = {"limits": httpx.Limits(max_keepalive_connections=0), "trust_env": False, "timeout": PATIENCE}
                with httpx.Client(base_url=f"http://{address}", **options) as client:
                    yield Desk(folder, client, world, log)
            finally:
                process.terminate()
                reader.join()
                world.shutdown()


def holders(value, text):
    """The objects in `value` that have `text` in a member of their own."""
    members = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    own = [value] if any(isinstance(member, str) and text in member for member in members) else []
    return own + [holder for member in members for holder in holders(member, text)]
