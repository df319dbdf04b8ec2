"""Declaring functions and classes as operations of a `process` receptor."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, overload

Level = Literal["read", "execute", "require-confirm"]
Function = TypeVar("Function", bound=Callable[..., Any])

DECLARATION = "__reach_executor__"


@dataclass(frozen=True)
class ExecutorCall:
    """The call that an executor serves. A function gets it through a parameter of this type."""

    call_id: str
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    traceparent: str | None = None


@dataclass(frozen=True)
class Declaration:
    id: str
    description: str | None
    secrets: Sequence[str]
    settings: Mapping[str, Any]


@overload
def executor(function: Function, /) -> Function: ...
@overload
def executor(
    *, id: str | None = None, level: Level | None = None, secrets: Sequence[str] = (), **settings: Any
) -> Callable[[Function], Function]: ...
def executor(function: Any = None, /, **options: Any) -> Any:
    """Makes a typed function an operation, and leaves it callable as it was.

    Its name is the `id`, its docstring the description, and its types the contract. `secrets` names those that it
    needs. Any other key of an operation, such as `timeout` or `use_when`, can be given too.
    """

    def declare(function: Function) -> Function:
        _declare(function, function.__name__, **options)
        return function

    return declare if function is None else declare(function)


class BaseExecutor(ABC):
    """An operation as a class, of which each call makes an instance. It takes `executor`'s options as class keywords.

    The `id` is the class's name in snake case, and the contract comes from the types of `execute`.
    """

    def __init_subclass__(cls, /, **options: Any) -> None:
        super().__init_subclass__()
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__)
        _declare(cls, words.lower(), **options)

    def __init__(self, call: ExecutorCall) -> None:
        self.call_id = call.call_id
        self.secrets = call.secrets
        self.traceparent = call.traceparent

    @abstractmethod
    def execute(self, *args: Any, **kwargs: Any) -> Any:
        """Does the work. It may be async."""


def _declare(target: Any, name: str, /, id: str | None = None, secrets: Sequence[str] = (), **settings: Any) -> None:
    if isinstance(secrets, str):
        raise TypeError("`secrets` is a list of names, not one string.")
    description = target.__doc__
    if not description and isinstance(target, type) and "execute" in vars(target):
        description = vars(target)["execute"].__doc__
    setattr(
        target, DECLARATION, Declaration(id or name, description and inspect.cleandoc(description), secrets, settings)
    )
