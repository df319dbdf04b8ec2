"""The client without `await`."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from typing_extensions import Self

from ._client import RETRIES, TIMEOUT_SECONDS, ReachAPI
from ._requests import ReachContext

if TYPE_CHECKING:
    import httpx

P = ParamSpec("P")
T = TypeVar("T")


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that only blocks and never suspends, as those over a blocking transport do."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    coroutine.close()
    raise TypeError("SyncReachAPI cannot wait for an async function. Give it a plain one, or use ReachAPI.")


def _blocking(
    method: Callable[Concatenate[ReachAPI, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[SyncReachAPI, P], T]:
    @functools.wraps(method)
    def run(self: SyncReachAPI, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._client, *args, **kwargs))

    return run


class _BlockingClient(ReachAPI):
    _is_blocking = True


class SyncReachAPI:
    """`ReachAPI` with the same methods, which block. Threads may share one."""

    def __init__(
        self,
        url: str,
        *,
        key: str,
        context: ReachContext | None = None,
        timeout: float = TIMEOUT_SECONDS,
        retries: int = RETRIES,
        http_client: httpx.Client | None = None,
    ) -> None:
        self._client: ReachAPI = _BlockingClient(
            url, key=key, context=context, timeout=timeout, retries=retries, http_client=cast(Any, http_client)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def with_context(self, context: ReachContext) -> SyncReachAPI:
        """A client on the same connections, with `context` laid over this one's."""
        client = copy.copy(self)
        client._client = self._client.with_context(context)
        return client

    close = _blocking(ReachAPI.close)
    call = _blocking(ReachAPI.call)
    plan = _blocking(ReachAPI.plan)
    get = _blocking(ReachAPI.get)
    wait = _blocking(ReachAPI.wait)
    calls = _blocking(ReachAPI.calls)
    confirm = _blocking(ReachAPI.confirm)
    approve = _blocking(ReachAPI.approve)
    reject = _blocking(ReachAPI.reject)
    settle = _blocking(ReachAPI.settle)
    cancel = _blocking(ReachAPI.cancel)
    feedback = _blocking(ReachAPI.feedback)
    search = _blocking(ReachAPI.search)
    route = _blocking(ReachAPI.route)
    tools = _blocking(ReachAPI.tools)
    run_openai_calls = _blocking(ReachAPI.run_openai_calls)
    run_anthropic_calls = _blocking(ReachAPI.run_anthropic_calls)
    langchain_tools = _blocking(ReachAPI.langchain_tools)
