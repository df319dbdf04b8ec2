"""A project folder for the gateway. What a part does not set keeps its default."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from bench.calls import KEY
from bench.server import HOST, Server, serve, unused_port

Keys = Mapping[str, object]

CLERK: Keys = {"key": {"env": "CLERK_KEY"}, "roles": ["sales"]}
GET_ORDER: Keys = {
    "id": "get_order",
    "description": "Fetch one order by its number.",
    "method": "GET",
    "path": "/orders/{number}",
    "parameters": {"type": "object", "required": ["number"], "properties": {"number": {"type": "string"}}},
}
PLACE_ORDER: Keys = {
    "id": "place_order",
    "description": "Order some of one item.",
    "method": "POST",
    "path": "/orders",
    "level": "execute",
    "parameters": {
        "type": "object",
        "required": ["item", "count"],
        "properties": {"item": {"type": "string"}, "count": {"type": "integer", "minimum": 1}},
    },
}


@dataclass(frozen=True)
class Project:
    folder: Path
    upstream: int

    def write_receptor(self, name: str, operations: Sequence[Keys]) -> None:
        receptor = {"id": name, "type": "http", "base_url": f"http://{HOST}:{self.upstream}", "operations": operations}
        self.write(f"receptors/{name}.yaml", receptor)

    def start(self, reach: Path, under: Sequence[str] = (), /, **settings: object) -> AbstractContextManager[Server]:
        port = unused_port()
        basics = {
            "version": 1,
            "listen": f"{HOST}:{port}",
            "agents": {"clerk": CLERK},
            "roles": {"sales": {"allow": ["*"]}},
        }
        self.write("reach.yaml", basics | settings)
        return serve([*under, reach, "serve"], self.folder, port, {"CLERK_KEY": KEY})

    def store_mib(self) -> float:
        return sum(path.stat().st_size for path in (self.folder / ".reach").rglob("*")) / 2**20

    def write(self, name: str, content: Keys) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content, indent=2))


def shop(folder: Path, upstream: int) -> Project:
    """A project with one read and one write."""
    project = Project(folder, upstream)
    project.write_receptor("shop", [GET_ORDER, PLACE_ORDER])
    return project
