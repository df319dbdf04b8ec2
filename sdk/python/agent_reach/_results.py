"""What the gateway answers. Fields that a later gateway adds are kept, as attributes."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_validator

from ._errors import CallFailed
from ._requests import ActionRequest, ReachContext

Status = Literal["success", "needs_input", "pending", "denied", "failed", "unknown"]

# The most characters of base64 that a model is shown in one place.
_SHOWN_BASE64 = 256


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


class Page(Answer):
    """What an upstream says of a list that it gives in parts.

    `next` has the arguments to change for the next part. `marks` has the upstream's terms that match no argument.
    """

    has_more: bool | None = None
    total: int | None = None
    next: dict[str, Any] | None = None
    marks: dict[str, Any] | None = None


class ActionResult(Answer):
    """How a call stands."""

    status: Status
    call_id: str
    trace_id: str
    tool: str
    cost_ms: int = 0
    data: Any = None
    error: Failure | None = None
    answered: bool = False
    approval: Approval | None = None
    questions: list[Question] = []
    repairs: list[Repair] = []
    replayed: bool = False
    first_called_at: datetime | None = None
    degraded: bool = False
    note: str | None = None
    trimmed: dict[str, Any] | None = None
    page: Page | None = None
    location: str | None = None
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
        if self.media_type and "data" in shown:
            shown["data"] = _unless_long(shown["data"], self.call_id)
        for block in shown.get("content", []):
            _leave_out_bytes(block, self.call_id)
        lead: dict[str, Any] = {}
        # An earlier call's data reads as if the work had just been done, so the words that say otherwise come first.
        if self.replayed and self.note:
            lead["note"] = self.note
        # So does the upstream's own error, since it tells a model more than `unknown` does.
        if self.error and (self.answered or self.error.code == "ALREADY_DONE"):
            lead["error"] = {"message": self.error.message} | shown.pop("error")
        return json.dumps(lead | shown, ensure_ascii=False, separators=(",", ":"))


def _unless_long(encoded: Any, call_id: str) -> Any:
    """Bytes in base64, or what stands for them. As text, many would fill a model's context and show it nothing."""
    if not isinstance(encoded, str) or len(encoded) <= _SHOWN_BASE64:
        return encoded
    return f"({len(encoded)} characters of base64 are left out; GET /v1/calls/{call_id} has them.)"


def _leave_out_bytes(block: Any, call_id: str) -> None:
    if not isinstance(block, dict):
        return
    for owner, name in ((block, "data"), (block.get("resource"), "blob")):
        if isinstance(owner, dict) and name in owner:
            owner[name] = _unless_long(owner[name], call_id)


def keep_replay(earlier: ActionResult, later: ActionResult) -> ActionResult:
    """`later`, marked as a replay if `earlier` is one. A call that is fetched by its id has no such mark."""
    if not earlier.replayed or later.replayed:
        return later
    # The gateway's own note says that the call still waits, which may no longer be so.
    note = f"Nothing was sent now for this repeat: it is the same write as call {later.call_id}, whose result this is."
    if later.note:
        note += f" {later.note}"
    return later.model_copy(update={"replayed": True, "first_called_at": earlier.first_called_at, "note": note})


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
