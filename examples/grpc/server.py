"""A gRPC server that keeps stock."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

messages, services = grpc.protos_and_services("stock.proto")
LEFT = {"tea": 40, "teapot": 3}


class Stock:
    def ListItems(self, _request: Any, _context: grpc.ServicerContext) -> Iterator[Any]:
        return (messages.Item(sku=sku, count=count) for sku, count in LEFT.items())

    def Reserve(self, wish: Any, context: grpc.ServicerContext) -> Any:
        if wish.sku not in LEFT or LEFT[wish.sku] < wish.count:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"There is not enough of {wish.sku}.")
        LEFT[wish.sku] -= wish.count
        return messages.Item(sku=wish.sku, count=LEFT[wish.sku])


server = grpc.server(ThreadPoolExecutor(1))
services.add_StockServicer_to_server(Stock(), server)
server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
server.start()
print("Server is ready", flush=True)
server.wait_for_termination()
