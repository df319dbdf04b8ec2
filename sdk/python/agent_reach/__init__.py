"""Call tools through an Agent-Reach gateway, and write tools for one.

What this module and `agent_reach.langgraph` export is the whole public interface.
"""

from ._blocking import SyncReachAPI
from ._callbacks import Callback, verify_callback
from ._client import ReachAPI
from ._conversation import Conversation
from ._errors import CallFailed, GatewayError, GatewayUnreachable, InvalidCallback, ReachError, Refusal
from ._executors import BaseExecutor, ExecutorCall, executor
from ._local import LocalGateway
from ._reach_link import ReachLink
from ._requests import ActionRequest, Plan, ReachContext, Step
from ._results import ActionResult, Approval, Failure, Page, Question, Repair, Route, SearchHit, SearchResult, Status

__all__ = [
    "ActionRequest",
    "ActionResult",
    "Approval",
    "BaseExecutor",
    "CallFailed",
    "Callback",
    "Conversation",
    "ExecutorCall",
    "Failure",
    "GatewayError",
    "GatewayUnreachable",
    "InvalidCallback",
    "LocalGateway",
    "Page",
    "Plan",
    "Question",
    "ReachAPI",
    "ReachContext",
    "ReachError",
    "ReachLink",
    "Refusal",
    "Repair",
    "Route",
    "SearchHit",
    "SearchResult",
    "Status",
    "Step",
    "SyncReachAPI",
    "executor",
    "verify_callback",
]
