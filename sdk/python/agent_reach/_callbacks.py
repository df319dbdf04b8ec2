"""Checking what the gateway posts: callbacks and approval notices, signed as Standard Webhooks."""

import base64
import hmac
import json
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ._errors import InvalidCallback
from ._results import ActionResult, Answer


class Callback(Answer):
    """A post of the `type` `call.ended` or `approval.requested`. One may arrive twice, under the same `id`."""

    id: str
    type: str
    timestamp: datetime
    data: dict[str, Any]

    @property
    def result(self) -> ActionResult | None:
        """The result of the call, if it has ended."""
        return ActionResult.model_validate(self.data) if self.type == "call.ended" else None


def verify_callback(body: bytes, headers: Mapping[str, str], *, secret: str, tolerance: float = 300) -> Callback:
    """Reads a post, or raises `InvalidCallback` unless it was signed with `secret` within `tolerance` seconds.

    `body` must be the bytes as they arrived.
    """
    key = base64.b64decode(secret.removeprefix("whsec_")) if secret.startswith("whsec_") else secret.encode()
    if not key:
        raise ValueError("The secret is empty, so anybody could sign with it.")
    named = {name.lower(): value for name, value in headers.items()}
    try:
        post_id, sent_at, signatures = (named[f"webhook-{part}"] for part in ("id", "timestamp", "signature"))
    except KeyError as missing:
        raise InvalidCallback(f"The header {missing} is missing.") from None
    signed = f"{post_id}.{sent_at}.".encode(errors="replace") + body
    expected = b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256"))
    if not any(hmac.compare_digest(expected, given) for given in signatures.encode(errors="replace").split()):
        raise InvalidCallback("The signature does not match. Is this the right secret, and the body as it arrived?")
    try:
        if abs(time.time() - int(sent_at)) > tolerance:
            raise InvalidCallback(f"The post was not signed within {tolerance:g} s of now.")
        return Callback.model_validate({**json.loads(body), "id": post_id})
    except (ValueError, TypeError) as error:
        raise InvalidCallback("The post is signed, but is no callback.") from error
