"""The gateway's tools as LangChain's."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from pydantic import PrivateAttr

try:
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import BaseTool
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("This needs LangChain: pip install 'agent-reach-gateway[langchain]'") from error

from ._blocking import finish
from ._requests import ActionRequest
from ._results import ActionResult
from ._vendors import is_error

Run = Callable[[ActionRequest], Coroutine[Any, Any, ActionResult]]


class GatewayTool(BaseTool):
    """Leaves the arguments unchecked, because the gateway repairs them and asks better questions."""

    _call: Run = PrivateAttr(init=False)
    _is_blocking: bool = PrivateAttr(init=False)

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # As keywords, arguments named `self`, `config` or `run_manager` would be taken for LangChain's own.
        return (ActionRequest(self.name, tool_input), tool_call_id), {}

    def _run(self, request: ActionRequest, tool_call_id: str | None) -> ToolMessage | str:
        if not self._is_blocking:
            raise TypeError("The tools of ReachAPI are async. Use `ainvoke`, or take them from SyncReachAPI.")
        return self._output(finish(self._call(request)), tool_call_id)

    async def _arun(self, request: ActionRequest, tool_call_id: str | None) -> Any:
        if self._is_blocking:
            return await super()._arun(request, tool_call_id)
        return self._output(await self._call(request), tool_call_id)

    def _output(self, result: ActionResult, tool_call_id: str | None) -> ToolMessage | str:
        if tool_call_id is None:
            return result.for_model()
        return ToolMessage(name=self.name, tool_call_id=tool_call_id, **message_fields(result))


def make_tool(definition: Mapping[str, Any], run: Run, is_blocking: bool) -> BaseTool:
    tool = GatewayTool(
        name=definition["name"], description=definition["description"], args_schema=definition["input_schema"]
    )
    tool._call, tool._is_blocking = run, is_blocking
    return tool


def message_fields(result: ActionResult) -> dict[str, Any]:
    return {
        "content": result.for_model(),
        "artifact": result.model_dump(mode="json"),
        "status": "error" if is_error(result) else "success",
    }
