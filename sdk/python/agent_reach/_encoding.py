"""Requests as the REST API takes them."""

import base64
import json
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from ._requests import ReachContext, Step


def present(members: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


def overlay(base: ReachContext, top: ReachContext | None) -> ReachContext:
    if top is None:
        return base
    if top.user is not None and base.user not in (None, top.user):
        # One user's attributes must not be claimed for another.
        base = replace(base, attributes=None)
    return replace(base, **present(vars(top)))


def encode_step(step: Step) -> dict[str, Any]:
    undo = step.undo and {"tool": step.undo.tool, "arguments": step.undo.arguments}
    return present({**vars(step), "undo": undo})


def context_headers(context: ReachContext) -> dict[bytes, bytes]:
    """The context for a route that has no place for it in a body."""
    members = {
        "User": context.user,
        "Attributes": None if context.attributes is None else encode_json(context.attributes),
        "Roles": None if context.roles is None else ",".join(context.roles),
        "Scene": context.scene,
        "Session": context.session,
        "Locale": context.locale,
    }
    return {f"Reach-{name}".encode(): value.encode() for name, value in present(members).items()}


def encode_json(value: Any) -> str:
    """JSON in which a `Decimal` is a number with all its digits, which `json.dumps` cannot write."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{json.dumps(str(name))}:{encode_json(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(encode_json, value)) + "]"
    if isinstance(value, Decimal):
        return str(value) if value.is_finite() else encode_json(float(value))
    if isinstance(value, bytes):
        return json.dumps(base64.b64encode(value).decode())
    return json.dumps(to_jsonable_python(value), allow_nan=False)
