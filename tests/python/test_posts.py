"""What a gateway posts to an application: hand-offs and callbacks."""

from datetime import date

import httpx
import pytest
from helpdesk import HOOK_SECRET
from loopback import PATIENCE

from agent_reach import ActionRequest, InvalidCallback, ReachContext, ReachLink, verify_callback


def hand_off(reach, desk, answer):
    links = []

    def on_handoff(request):
        if request.body:
            links.append(ReachLink.model_validate_json(request.body))
        return answer(links[0])

    desk.on_handoff = on_handoff
    result = reach.call(ActionRequest("scheduler__book", {"day": desk.url}, context=ReachContext(user="u1")))
    return result, links[0]


def test_a_hand_off_is_answered(reach, desk):
    result, link = hand_off(reach, desk, lambda link: link.answer({"day": date(2027, 3, 1)}))
    assert (result.data, result.executor) == ({"day": "2027-03-01"}, "agent://scheduler")
    assert (link.operation, link.call_id, link.context.user) == ("book", result.call_id, "u1")


@pytest.mark.parametrize(("status", "code"), [("failed", "UPSTREAM_REJECTED"), ("denied", "FORBIDDEN")])
def test_a_hand_off_is_refused(reach, desk, status, code):
    result, _ = hand_off(reach, desk, lambda link: link.answer(status=status, message="Full."))
    assert (result.error.code, result.error.message) == (code, "scheduler answered: Full.")


def test_a_hand_off_is_answered_later(reach, desk):
    pending, link = hand_off(reach, desk, lambda link: link.answer(status="pending"))
    assert pending.status == "pending"
    httpx.post(link.callback, json=link.answer("09:00"), trust_env=False).raise_for_status()
    assert reach.wait(pending).data == "09:00"


def test_a_hand_off_is_passed_on_in_its_trace(reach, desk, ticket):
    def pass_on(link):
        return link.relay(reach.call(ActionRequest("tickets__close_ticket", ticket, context=link.onward_context())))

    result, link = hand_off(reach, desk, pass_on)
    assert result.data == {"done": "close"}
    assert result.trace_id in desk.writes[0].headers["traceparent"]
    assert (link.onward_context().handoff, link.onward_context().chain) == (1, ["reach", "scheduler"])


def test_only_a_fresh_and_unchanged_callback_is_accepted(reach, desk, ticket):
    call = reach.call(
        ActionRequest("tickets__close_ticket", ticket, context=ReachContext(callback=f"{desk.url}/hooks"))
    )
    post = desk.posts["/hooks"].get(timeout=PATIENCE)
    good = {"body": post.body, "headers": post.headers, "secret": HOOK_SECRET}
    rotated = {"Webhook-Signature": "v1,b2xk " + post.headers["webhook-signature"]}
    for change in [{}, {"secret": "signing-key-for-tests"}, {"headers": post.headers | rotated}]:
        callback = verify_callback(**good | change)
        assert (callback.result.call_id, callback.result.data) == (call.call_id, {"done": "close"})
    for change in [
        {"body": post.body.replace(b"close", b"merge")},
        {"secret": "other"},
        {"headers": {}},
        {"headers": post.headers | {"webhook-id": "other"}},
        {"headers": post.headers | {"webhook-timestamp": "soon"}},
        {"headers": post.headers | {"webhook-signature": "v1,签名"}},
        {"tolerance": 0},
    ]:
        with pytest.raises(InvalidCallback):
            verify_callback(**good | change)
