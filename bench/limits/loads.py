"""What one client does to the gateway, and the word for how it was answered."""

import http.client
import itertools
import json
import re
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing

from bench.calls import KEY
from bench.limits import payloads
from bench.server import HOST

# A load is given the gateway's port and a size.
Load = Callable[[int, int], str]

REPLY_SECONDS = 120
CALLER = {"Authorization": f"Bearer {KEY}", "Accept": "application/json, text/event-stream", "Reach-Csrf": "1"}

# The outer status comes first, and the outer error last. Parsing a large answer would hold up the other clients.
STATUS = re.compile(rb'"status":"(\w+)"')
CODE = re.compile(rb'"code":"([A-Z_]+)"')

_serials = itertools.count(1)
_clients = itertools.count()


def exchange(port: int, path: str, body: bytes | None, headers: Mapping[str, str] = CALLER) -> tuple[int, bytes]:
    """The status and the body of the answer. The status is 0 if there was none."""
    with closing(http.client.HTTPConnection(HOST, port, timeout=REPLY_SECONDS)) as connection:
        try:
            connection.request("GET" if body is None else "POST", path, body, dict(headers))
            response = connection.getresponse()
            return response.status, response.read()
        except (OSError, http.client.HTTPException):
            return 0, b""


def send(port: int, path: str, body: bytes | None, headers: Mapping[str, str] = CALLER) -> str:
    """The result's error code or its status, or else the HTTP status."""
    status, answer = exchange(port, path, body, headers)
    outcome = STATUS.search(answer)
    if status != 200 or outcome is None:
        return str(status or "no answer")
    codes = [] if outcome[1] in (b"success", b"pending") else CODE.findall(answer)
    return bytes(codes[-1] if codes else outcome[1]).decode()


def _arguments(value: bytes) -> bytes:
    # The serial number keeps a write from counting as a repeat.
    return b'{"n":%d,"v":%s}' % (next(_serials), value)


def _call(tool: str, arguments: bytes) -> bytes:
    return b'{"tool":"%s","arguments":%s}' % (tool.encode(), arguments)


def small_call(port: int, tool: str) -> str:
    return send(port, "/v1/calls", _call(tool, _arguments(b"1")))


def giving(tool: str, value: Callable[[int], object]) -> Load:
    """A call whose argument `v` is that value."""
    return lambda port, size: send(port, "/v1/calls", _call(tool, _arguments(json.dumps(value(size)).encode())))


def request(kind: str, tool: str = "api__write") -> Load:
    return lambda port, size: send(port, "/v1/calls", _call(tool, _arguments(payloads.make(kind, size))))


def mcp_request(port: int, size: int) -> str:
    params = b'{"name":"api__write","arguments":%s}' % _arguments(payloads.make("tiny", size))
    return send(port, "/mcp", b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":%s}' % params)


def a2a_request(port: int, size: int) -> str:
    data = _call("api__write", _arguments(payloads.make("tiny", size)))
    message = b'{"messageId":"%d","role":"ROLE_USER","parts":[{"data":%s}]}' % (next(_serials), data)
    return send(port, "/a2a", b'{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":%s}}' % message)


def nested(port: int, size: int) -> str:
    return send(port, "/v1/calls", _call("api__write", _arguments(b"[" * size + b"]" * size)))


def long_number(port: int, size: int) -> str:
    return send(port, "/v1/calls", _call("api__write", _arguments(b"7" * size)))


def long_header(port: int, size: int) -> str:
    return send(port, "/v1/calls", _call("api__read", b"{}"), CALLER | {"Cookie": "a" * size})


def handed_off(port: int, size: int) -> str:
    return send(port, "/v1/calls", _call("api__read", b"{}"), CALLER | {"Reach-Handoff": str(size)})


def posting(path: str, member: str, **others: str) -> Load:
    """A request whose `member` is a text of that size."""
    return lambda port, size: send(port, path, json.dumps({member: ("order " * size)[:size], **others}).encode())


def keyless(path: str) -> Load:
    return lambda port, size: send(port, path, payloads.make("tiny", size), {})


def _read(tool: str, kind: str, size: int) -> bytes:
    return _call(tool, json.dumps({"kind": kind, "size": size}).encode())


def reply(kind: str, tool: str = "api__read") -> Load:
    return lambda port, size: send(port, "/v1/calls", _read(tool, kind, size))


def sql_rows(port: int, size: int) -> str:
    return send(port, "/v1/calls", _call("sql__read", b'{"size":%d}' % size))


def fetched_again(port: int, size: int) -> str:
    """Reads a large reply, and then asks for all of its stored result."""
    _, answer = exchange(port, "/v1/calls", _read("api__read", "rows", size))
    call_id = re.search(rb'"call_id":"([\w-]+)"', answer)
    return send(port, f"/v1/calls/{call_id[1].decode()}?whole=true", None) if call_id else "no answer"


def replayed(port: int, size: int) -> str:
    """Makes a write with a large reply of tiny values, and then the same again under its key."""
    arguments = {"kind": "tiny", "size": size}
    body = json.dumps({"tool": "api__answering", "arguments": arguments, "idempotency_key": "one"}).encode()
    send(port, "/v1/calls", body)
    return send(port, "/v1/calls", body)


def both_ways(port: int, size: int) -> str:
    """Every other client sends `size` tiny values, and the rest read four times as many."""
    if next(_clients) % 2:
        return a2a_request(port, size)
    return reply("tiny", "api__picked")(port, 4 * size)


def _plan(port: int, arguments: list[dict[str, object]]) -> str:
    steps = [{"id": f"s{n}", "tool": "api__read", "arguments": each} for n, each in enumerate(arguments)]
    return send(port, "/v1/plans", json.dumps({"steps": steps}).encode())


def many_steps(port: int, size: int) -> str:
    return _plan(port, [{"n": n} for n in range(size)])


def large_steps(port: int, size: int) -> str:
    """A plan of 16 reads that give `size` bytes of rows together."""
    return _plan(port, [{"kind": "rows", "size": size // 16, "n": n} for n in range(16)])


def many_references(port: int, size: int) -> str:
    """A plan whose second step searches all of a mebibyte of rows, `size` times."""
    first = {"id": "rows", "tool": "api__read", "arguments": {"kind": "rows", "size": payloads.MIB}}
    arguments = {"n": next(_serials), "v": [{"$from": "rows", "path": "$..id"}] * size}
    steps = [first, {"id": "ids", "tool": "api__write", "arguments": arguments}]
    return send(port, "/v1/plans", json.dumps({"steps": steps}).encode())


def silent_connections(port: int, size: int) -> str:
    """Opens connections that never finish their headers, and makes a call while they are open."""
    with ExitStack() as stack:
        for _ in range(size):
            try:
                stack.enter_context(socket.create_connection((HOST, port), REPLY_SECONDS)).sendall(b"GET /hea")
            except OSError:
                return "no connection"
            # All clients together must not fill the kernel's queue of new connections.
            time.sleep(0.001)
        time.sleep(1)
        return small_call(port, "api__read")
