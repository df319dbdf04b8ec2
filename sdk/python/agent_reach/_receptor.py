"""The receptor for a file of executors."""

import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._encoding import present
from ._program import Operation, load, secret_variable


def describe(file: Path, name: str, ports: Sequence[int], read: Sequence[str], write: Sequence[str]) -> dict[str, Any]:
    """It is for the project in the current folder, and for this interpreter."""
    operations = load(file).values()
    secrets = sorted({secret for operation in operations for secret in operation.declaration.secrets})
    env: dict[str, Any] = {secret_variable(secret): {"secret": secret} for secret in secrets}
    # The project's own folder holds the settings, and cannot be granted.
    is_beside_settings = Path.cwd().is_relative_to(file.resolve().parent)
    readable = [file if is_beside_settings else file.parent, *_runtime_folders()]
    package_home = Path(__file__).parent.parent
    if package_home != Path(sysconfig.get_path("purelib")):
        env["PYTHONPATH"] = _from_project(package_home)
        readable.append(package_home)
    grants = {"read": [*dict.fromkeys(map(_from_project, readable)), *read], "write": write, "ports": ports}
    return {
        "id": name,
        "type": "process",
        "command": [_from_project(Path(sys.executable)), "-m", "agent_reach", "execute", _from_project(file)],
        **({"env": env} if env else {}),
        "sandbox": {kind: granted for kind, granted in grants.items() if granted},
        "operations": [_describe_operation(operation) for operation in operations],
    }


def _describe_operation(operation: Operation) -> dict[str, Any]:
    declaration, contract = operation.declaration, operation.contract()
    derived = {
        "id": declaration.id,
        "description": declaration.description,
        "parameters": contract.parameters(),
        "returns": contract.returns() or None,
    }
    return present({**derived, **declaration.settings})


def _runtime_folders() -> list[Path]:
    """The virtual environment and the interpreter's libraries, unless they are the system's."""
    environment = [Path(sys.prefix)] if sys.prefix != sys.base_prefix else []
    is_system = Path(sys.base_prefix) == Path("/usr")
    return environment if is_system else [*environment, Path(sys.base_prefix, "lib")]


def _from_project(path: Path) -> str:
    # Links stay as they are: a virtual environment's interpreter is one.
    path = path.absolute()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
