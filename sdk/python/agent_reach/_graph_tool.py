"""LangChain tools that take their conversation from the graph that runs them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, PrivateAttr

try:
    from langchain_core.runnables import RunnableConfig
    from langgraph.prebuilt import ToolRuntime
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("This needs LangGraph: pip install 'agent-reach-gateway[langgraph]'") from error

from ._conversation import Conversation, session_of
from ._langchain import GatewayTool, Invocation
from ._vendors import member

RUNTIME = "agent_reach_runtime"


class Injected(BaseModel):
    """What `ToolNode` adds to the model's arguments. The model is shown `args_schema`, and never this."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    agent_reach_runtime: ToolRuntime


class GraphTool(GatewayTool):
    """Reads the messages from the graph's state, and the id from its thread unless one was given."""

    _id_or_thread: str | bool = PrivateAttr(init=False)

    def get_input_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        return Injected

    def _filter_injected_args(self, tool_input: dict[str, Any]) -> dict[str, Any]:
        # The runtime is kept from callbacks and traces, since it holds the whole state and configuration.
        return super()._filter_injected_args(_arguments(tool_input))

    def _invocation(self, tool_input: Any) -> Invocation:
        runtime = member(tool_input, RUNTIME)
        # The class is checked, because outside of a `ToolNode` a model could write an argument of this name.
        if not isinstance(runtime, ToolRuntime):
            raise TypeError("Only `ToolNode` and `create_agent` supply messages. Give a Conversation(id, messages).")
        messages = runtime.state if isinstance(runtime.state, list) else member(runtime.state, "messages")
        if messages is None:
            raise TypeError("The graph's state has no `messages`. Give a Conversation(id, messages).")
        conversation = Conversation(session_of(self._id_or_thread, runtime.config), messages)
        return replace(super()._invocation(_arguments(tool_input)), conversation=conversation)


def _arguments(tool_input: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in tool_input.items() if name != RUNTIME}
