"""A GraphQL server with one order."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from graphql import GraphQLError, build_schema, graphql_sync

SCHEMA = build_schema(Path("receptors/shop/schema.graphql").read_text(encoding="utf-8"))
ORDERS: dict[str, dict[str, object]] = {
    "A1001": {"id": "A1001", "status": "open", "lines": [{"item": "龙井茶", "count": 2}]}
}


def order(_: object, id: str) -> dict[str, object]:
    if id not in ORDERS:
        raise GraphQLError(f"There is no order {id}.", extensions={"code": "NOT_FOUND"})
    return ORDERS[id]


def cancel_order(info: object, id: str) -> dict[str, object]:
    order(info, id)["status"] = "cancelled"
    return ORDERS[id]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        root = {"order": order, "cancelOrder": cancel_order}
        result = graphql_sync(SCHEMA, request["query"], root, variable_values=request.get("variables"))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(result.formatted).encode())


server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("Server is ready", flush=True)
server.serve_forever()
