"""A Python file of executors as the program of a `process` receptor."""

import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ._contract import Contract
from ._errors import ReachError, Refusal
from ._executors import DECLARATION, Declaration, ExecutorCall

# The exit codes by which a program says that it has changed nothing.
REFUSED = 65
BUSY = 75


class Operation:
    def __init__(self, target: Callable[..., Any]) -> None:
        self._target: Any = target
        self._is_class = inspect.isclass(target)
        self.declaration: Declaration = getattr(target, DECLARATION)

    def contract(self) -> Contract:
        return Contract(self._target.execute if self._is_class else self._target, self._is_class)

    def perform(self, call: ExecutorCall, arguments: dict[str, Any]) -> Any:
        result = (self._target(call).execute if self._is_class else self._target)(**arguments)
        return _run_async(result) if inspect.isawaitable(result) else result


def secret_variable(name: str) -> str:
    return "SECRET_" + name.upper().replace("-", "_")


def load(file: Path) -> dict[str, Operation]:
    """The executors that a file defines or imports, by id."""
    name = file.stem if file.stem not in sys.modules else f"_executors_{file.stem}"
    spec = importlib.util.spec_from_file_location(name, file)
    if not (file.is_file() and spec and spec.loader):
        raise ReachError(f"{file} is no Python file.")
    sys.path.insert(0, str(file.absolute().parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    targets = dict.fromkeys(value for value in vars(module).values() if _is_executor(value))
    operations: dict[str, Operation] = {}
    for operation in map(Operation, targets):
        if operations.setdefault(operation.declaration.id, operation) is not operation:
            raise ReachError(f"Two executors in {file} have the id `{operation.declaration.id}`.")
    if not operations:
        raise ReachError(f"{file} has no function with @executor, and no subclass of BaseExecutor with `execute`.")
    return operations


def serve_call(file: Path) -> int:
    """Serves the call that is in the environment and on stdin, and gives the exit code."""
    # Whatever the executor or its libraries print must not be taken for the result.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        try:
            operation, contract, call, arguments = _prepare(file)
            result = operation.perform(call, arguments)
        except Refusal as refusal:
            sys.stdout.flush()
            print(refusal, file=sys.stderr)
            return BUSY if refusal.retryable else REFUSED
        output.write(contract.dump(result))
    return 0


def _prepare(file: Path) -> tuple[Operation, Contract, ExecutorCall, dict[str, Any]]:
    """All that comes before the work, where a failure leaves nothing in doubt."""
    try:
        operation_id = os.environ["REACH_OPERATION"]
        if not (operation := load(file).get(operation_id)):
            raise ReachError(f"{file} has no executor `{operation_id}`. Write the receptor again.")
        secrets = {name: os.environ[secret_variable(name)] for name in operation.declaration.secrets}
        call = ExecutorCall(os.environ["REACH_CALL_ID"], secrets, os.environ.get("TRACEPARENT") or None)
        contract = operation.contract()
        return operation, contract, call, contract.bind(sys.stdin.buffer.read(), call)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise Refusal("; ".join(faults)) from error
    except Exception as error:
        why = traceback.format_exception_only(error)[-1].strip()
        raise Refusal(f"The executor could not start. {why}") from error


def _is_executor(value: object) -> bool:
    is_candidate = inspect.isfunction(value) or (inspect.isclass(value) and not inspect.isabstract(value))
    return is_candidate and DECLARATION in vars(value)


def _run_async(work: Awaitable[Any]) -> Any:
    # Importing asyncio would slow every call of a plain function.
    import asyncio

    async def result() -> Any:
        return await work

    return asyncio.run(result())
