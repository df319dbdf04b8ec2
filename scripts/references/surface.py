"""Everything public, as a built binary tells it."""

import json
import subprocess
import tempfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from . import usage
from .shapes import Json

ROOT = Path(__file__).resolve().parents[2]
KINDS = ("settings", "receptor", "cases")

# In seconds.
PATIENCE = 60


@dataclass(frozen=True)
class Surface:
    schemas: dict[str, Json]
    commands: list[usage.Command]
    openapi: Json

    @classmethod
    def of(cls, binary: Path) -> "Surface":
        schemas = {kind: schema(binary, kind) for kind in KINDS}
        return cls(schemas, list(usage.commands(binary)), _served_description(binary))


def schema(binary: Path, kind: str) -> Json:
    printed = subprocess.run([binary, "schema", kind], env={}, capture_output=True, timeout=PATIENCE, check=True)
    found: Json = json.loads(printed.stdout)
    return found


def _served_description(binary: Path) -> Json:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reach.yaml").write_text("version: 1\nlisten: 127.0.0.1:0\n")
        with subprocess.Popen([binary, "serve", "--json"], cwd=folder, env={}, stdout=subprocess.PIPE) as gateway:
            try:
                assert gateway.stdout
                url = json.loads(gateway.stdout.readline())["url"]
                with without_proxy.open(f"{url}/openapi.json", timeout=PATIENCE) as reply:
                    description: Json = json.load(reply)
                    return description
            finally:
                gateway.kill()
