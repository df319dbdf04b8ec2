"""The API that the guide takes for the reader's own: a shop with an OpenAPI document and a bearer token."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ORDERS = {"A1001": {"order_id": "A1001", "status": "delivered", "total": 80}}
REFUND = {
    "type": "object",
    "required": ["order_id", "amount"],
    "properties": {"order_id": {"type": "string"}, "amount": {"type": "number"}},
}
PATHS = {
    "/orders/{order_id}": {
        "get": {
            "operationId": "get_order",
            "summary": "Fetch one order.",
            "parameters": [{"name": "order_id", "in": "path", "required": True, "schema": {"type": "string"}}],
            "responses": {"200": {"description": "The order."}},
        }
    },
    "/refunds": {
        "post": {
            "operationId": "create_refund",
            "summary": "Refund an order.",
            "requestBody": {"required": True, "content": {"application/json": {"schema": REFUND}}},
            "responses": {"201": {"description": "The refund."}},
        }
    },
}
DOCUMENT = {"openapi": "3.1.0", "info": {"title": "Shop", "version": "1"}, "servers": [{"url": "/"}], "paths": PATHS}
SECURITY = {
    "security": [{"token": []}],
    "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
}


@contextmanager
def shop_api(token=None):
    """Gives its URL on loopback, and the list of the refunds that it has made."""
    refunds = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/openapi.json":
                self.answer(200, DOCUMENT | (SECURITY if token else {}))
            elif self.admit():
                order = ORDERS.get(self.path.removeprefix("/orders/"))
                self.answer(200 if order else 404, order)

        def do_POST(self):
            refund = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if self.admit():
                refunds.append(refund)
                self.answer(201, {"refund_id": f"R{len(refunds)}"})

        def admit(self):
            is_known = not token or self.headers["authorization"] == f"Bearer {token}"
            if not is_known:
                self.answer(401, {"error": "wrong token"})
            return is_known

        def answer(self, status, content):
            body = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", refunds
        finally:
            server.shutdown()
