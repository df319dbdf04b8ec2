"""The tool calls in a model's answer, and the messages that carry their results back.

The vendors' objects and plain dicts are read alike, so neither SDK is imported.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ._requests import ActionRequest
from ._results import ActionResult


@dataclass(frozen=True)
class ToolCall:
    request: ActionRequest
    reply: Callable[[ActionResult], dict[str, Any]]


def openai_calls(answer: Any) -> list[ToolCall]:
    """Those of a response, a chat completion or its message."""
    if (output := member(answer, "output")) is not None:
        return [_responses_call(item) for item in output if member(item, "type") == "function_call"]
    if choices := member(answer, "choices"):
        answer = member(choices[0], "message")
    if member(answer, "role") is None:
        raise TypeError("Give a response, a chat completion or its message; a stream must be gathered first.")
    return [_chat_call(call) for call in member(answer, "tool_calls") or [] if member(call, "function")]


def anthropic_calls(message: Any) -> list[ToolCall]:
    if member(message, "role") is None:
        raise TypeError("Give a message; a stream must be gathered first.")
    calls = [block for block in member(message, "content") if member(block, "type") == "tool_use"]
    if calls and member(message, "stop_reason") == "max_tokens":
        # Half of the arguments may still be valid, and mean something else.
        raise ValueError("The message was cut off at `max_tokens`, so its tool calls may be incomplete. None was run.")
    return [_anthropic_call(block) for block in calls]


def responses_tool(chat_tool: Mapping[str, Any]) -> dict[str, Any]:
    # The Responses API is strict by default, which would make every optional argument required.
    return {"type": "function", **chat_tool["function"], "strict": False}


def is_error(result: ActionResult) -> bool:
    return result.status not in ("success", "pending")


def _chat_call(call: Any) -> ToolCall:
    return ToolCall(
        _request(member(call, "function"), "arguments"),
        lambda result: {"role": "tool", "tool_call_id": member(call, "id"), "content": result.for_model()},
    )


def _responses_call(item: Any) -> ToolCall:
    head = {"type": "function_call_output", "call_id": member(item, "call_id")}
    return ToolCall(_request(item, "arguments"), lambda result: {**head, "output": result.for_model()})


def _anthropic_call(block: Any) -> ToolCall:
    head = {"type": "tool_result", "tool_use_id": member(block, "id")}
    return ToolCall(
        _request(block, "input"), lambda result: {**head, "content": result.for_model(), "is_error": is_error(result)}
    )


def _request(call: Any, arguments: str) -> ActionRequest:
    # JSON text stays text: the gateway keeps its digits, and tells the model if it is broken.
    return ActionRequest(member(call, "name"), member(call, arguments) or {})


def member(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
