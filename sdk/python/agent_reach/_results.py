"""What the gateway answers. Fields that a later gateway adds are kept, as attributes."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_validator

from ._errors import CallFailed
from ._requests import ActionRequest, ReachContext

Status = Literal["success", "needs_input", "pending", "denied", "failed", "unknown"]


class Answer(BaseModel):
    # An executor imports this package at every call, and uses none of these models.
    model_config = ConfigDict(extra="allow", defer_build=True)


class Failure(Answer):
    """Why a call did not succeed, and what to do about it."""

    code: str
    message: str
    suggestion: str = ""
    retryable: bool = False
    retry_after_ms: int | None = None
    url: str | None = None


class Approval(Answer):
    """What a held call waits for. An approver is also given `caller`, `user`, `rule`, `request` and more."""

    summary: str
    url: str
    expires_at: datetime
    arguments: Any = None
    # Left out of dumps and reprs, which end up in prompts.
    confirm_token: str | None = Field(default=None, repr=False, exclude=True)


class Repair(Answer):
    """An argument that the gateway put right."""

    model_config = ConfigDict(serialize_by_alias=True)

    field: str
    from_: Any = Field(alias="from")
    to: Any
    reason: str


class Question(Answer):
    """An argument that is missing or wrong."""

    field: str
    problem: str
    accepts: str
    question: str
    choices: list[Any] = []
    default: Any = None


class ActionResult(Answer):
    """How a call stands."""

    status: Status
    call_id: str
    trace_id: str
    tool: str
    cost_ms: int = 0
    data: Any = None
    error: Failure | None = None
    approval: Approval | None = None
    questions: list[Question] = []
    repairs: list[Repair] = []
    replayed: bool = False
    first_called_at: datetime | None = None
    degraded: bool = False
    note: str | None = None
    trimmed: dict[str, Any] | None = None
    media_type: str | None = None
    content: list[Any] = []
    executor: str | None = None
    arguments: Any = None

    # A call that was made for a user is shown only in that user's context, which only its client may claim.
    _context_by_client: dict[str, ReachContext] = PrivateAttr(default_factory=dict)

    def unwrap(self) -> Any:
        """The `data` of a success. Any other status raises `CallFailed`."""
        if self.status != "success":
            raise CallFailed(self)
        return self.data

    def for_model(self) -> str:
        """The result as JSON text for a model: without empty fields, and without the means to confirm the call."""
        shown = self.model_dump(mode="json", exclude={"trace_id", "tool", "cost_ms"}, exclude_defaults=True)
        return json.dumps(shown, ensure_ascii=False, separators=(",", ":"))


class SearchHit(Answer):
    """A tool that was found. `tool` is its definition, in the format that was asked for."""

    name: str
    score: float
    why: dict[str, Any] = {}
    arguments: dict[str, Any] | None = None
    tool: dict[str, Any]


class SearchResult(Answer):
    """The best tools first. `fits` is false if none seems to suit."""

    tools: list[SearchHit]
    fits: bool
    warning: str | None = None


class Route(Answer):
    """What free text comes to: a `call` that is ready to be made, `questions`, or no tool."""

    status: Literal["call", "question", "no_tool"]
    tool: str | None = None
    call: ActionRequest | None = None
    questions: list[Question] = []
    continuation: str | None = None
    repairs: list[Repair] = []
    candidates: list[Any] = []
    reasons: list[str] = []
    warning: str | None = None

    @field_validator("call", mode="plain")
    @classmethod
    def _read_call(cls, call: Any) -> Any:
        if not isinstance(call, dict):
            return call
        return ActionRequest(call["tool"], call.get("arguments"), context=read_context(call.get("context") or {}))


def read_context(members: dict[str, Any]) -> ReachContext:
    """A context from a gateway, which may know more fields than this package."""
    return ReachContext(**{name: members.get(name) for name in vars(ReachContext())})
