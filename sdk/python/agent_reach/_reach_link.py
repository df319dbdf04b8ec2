"""Answering a hand-off from a gateway."""

import json
from dataclasses import replace
from typing import Any

from pydantic import Field, field_validator

from ._encoding import encode_json, present
from ._requests import ReachContext
from ._results import ActionResult, Answer, Status, read_context


class ReachLink(Answer):
    """A call that another agent hands over. Check the request's credential, then read it with `model_validate_json`."""

    call_id: str
    trace_id: str
    initiator: str
    target: str
    operation: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    handoff: int
    chain: list[str]
    context: ReachContext = ReachContext()
    callback: str | None = None

    @field_validator("context", mode="before")
    @classmethod
    def _read_context(cls, context: Any) -> Any:
        return read_context(context) if isinstance(context, dict) else context

    def onward_context(self) -> ReachContext:
        """The context for calls that are made on this one's behalf. It keeps the trace and the count of hand-offs."""
        return replace(self.context, trace_id=self.trace_id, handoff=self.handoff, chain=self.chain)

    def answer(
        self,
        data: Any = None,
        *,
        status: Status = "success",
        message: str | None = None,
        code: str | None = None,
        suggestion: str | None = None,
        retryable: bool = False,
    ) -> dict[str, Any]:
        """The ReachBack, to send as JSON with HTTP 200. `failed`, `denied` and `needs_input` say nothing changed."""
        if (status in ("success", "pending")) != (message is None):
            raise TypeError("`message` says why a call did not succeed. Only `success` and `pending` go without one.")
        error = present({"code": code, "message": message, "suggestion": suggestion, "retryable": retryable})
        result = {"status": status, "data": json.loads(encode_json(data)), "error": None if message is None else error}
        return self._back(present(result))

    def relay(self, result: ActionResult) -> dict[str, Any]:
        """The ReachBack that passes on the result of a call to a gateway."""
        return self._back(result.model_dump(mode="json", exclude={"approval", "arguments"}, exclude_defaults=True))

    def _back(self, result: dict[str, Any]) -> dict[str, Any]:
        return {"call_id": self.call_id, "trace_id": self.trace_id, "executor": self.target, "result": result}
