"""The gateway's tools as LangChain's."""

from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import PrivateAttr

try:
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import BaseTool
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("This needs LangChain: pip install 'agent-reach-gateway[langchain]'") from error

from ._blocking import finish
from ._conversation import Conversation
from ._requests import ActionRequest
from ._results import ActionResult
from ._vendors import is_error


@dataclass(frozen=True)
class Invocation:
    request: ActionRequest
    conversation: Conversation | None


Run = Callable[[Invocation], Coroutine[Any, Any, ActionResult]]


class GatewayTool(BaseTool):
    """Leaves the arguments unchecked, because the gateway repairs them and asks better questions."""

    _call: Run = PrivateAttr(init=False)
    _is_blocking: bool = PrivateAttr(init=False)
    _conversation: Conversation | None = PrivateAttr(default=None)

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # As keywords, arguments named `self`, `config` or `run_manager` would be taken for LangChain's own.
        return (self._invocation(tool_input), tool_call_id), {}

    def _invocation(self, tool_input: Any) -> Invocation:
        return Invocation(ActionRequest(self.name, tool_input), self._conversation)

    def _run(self, invocation: Invocation, tool_call_id: str | None) -> ToolMessage | str:
        if not self._is_blocking:
            raise TypeError("The tools of ReachAPI are async. Use `ainvoke`, or take them from SyncReachAPI.")
        return self._output(finish(self._call(invocation)), tool_call_id)

    async def _arun(self, invocation: Invocation, tool_call_id: str | None) -> Any:
        if self._is_blocking:
            return await super()._arun(invocation, tool_call_id)
        return self._output(await self._call(invocation), tool_call_id)

    def _output(self, result: ActionResult, tool_call_id: str | None) -> ToolMessage | str:
        if tool_call_id is None:
            return result.for_model()
        return ToolMessage(name=self.name, tool_call_id=tool_call_id, **message_fields(result))


def make_tool(
    definition: Mapping[str, Any], run: Run, is_blocking: bool, conversation: Conversation | str | bool | None
) -> BaseTool:
    fields = {
        "name": definition["name"],
        "description": definition["description"],
        "args_schema": definition["input_schema"],
    }
    tool: GatewayTool
    if conversation is True or isinstance(conversation, str):
        # The import is late because only these tools need LangGraph.
        from ._graph_tool import GraphTool

        tool = GraphTool(**fields)
        tool._id_or_thread = conversation
    else:
        tool = GatewayTool(**fields)
        tool._conversation = conversation or None
    tool._call, tool._is_blocking = run, is_blocking
    return tool


def message_fields(result: ActionResult) -> dict[str, Any]:
    return {
        "content": result.for_model(),
        "artifact": result.model_dump(mode="json"),
        "status": "error" if is_error(result) else "success",
    }
