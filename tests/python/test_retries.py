import socket
from contextlib import contextmanager

import httpx
import pytest
from loopback import serve

from agent_reach import ActionRequest, GatewayUnreachable, Plan, ReachAPI, Step, SyncReachAPI

HANG_UP = None
BAD_GATEWAY = (502, "Bad Gateway")


@contextmanager
def lossy(url, *faults):
    """A proxy that delivers every request, and answers the first ones with `faults`. Gives its URL and the keys."""
    keys, left = [], list(faults)

    def forward(request):
        keys.append(request.json.get("idempotency_key"))
        reply = httpx.post(url + request.path, content=request.body, headers=request.headers, trust_env=False)
        return left.pop(0) if left else (reply.status_code, reply.json())

    with serve(forward) as proxy:
        yield proxy, keys


@pytest.mark.anyio
async def test_retries_carry_one_key(url, desk, ticket):
    with lossy(url, HANG_UP, BAD_GATEWAY) as (proxy, keys):
        async with ReachAPI(proxy, key="app") as reach:
            result = await reach.call(ActionRequest("tickets__bump_ticket", ticket))
    assert (result.status, result.replayed, desk.written) == ("success", True, ["bump"])
    assert keys[0] and keys == [keys[0]] * 3


def test_a_plan_is_retried_under_one_key(url, desk, ticket):
    with lossy(url, HANG_UP) as (proxy, keys), SyncReachAPI(proxy, key="app") as reach:
        result = reach.plan(Plan([Step("bump", "tickets__bump_ticket", ticket)]))
    assert (result.status, desk.written, len(keys)) == ("success", ["bump"], 2)


def test_the_key_of_a_lost_call_finds_its_result(url, reach, desk, ticket):
    with (
        lossy(url, HANG_UP, HANG_UP) as (proxy, _),
        SyncReachAPI(proxy, key="app", retries=1) as client,
        pytest.raises(GatewayUnreachable) as lost,
    ):
        client.call(ActionRequest("tickets__bump_ticket", ticket))
    again = reach.call(ActionRequest("tickets__bump_ticket", ticket, idempotency_key=lost.value.idempotency_key))
    assert (lost.value.may_have_arrived, again.replayed, desk.written) == (True, True, ["bump"])


def test_a_call_without_a_key_is_not_sent_again(url, desk, ticket):
    with (
        lossy(url, HANG_UP) as (proxy, keys),
        SyncReachAPI(proxy, key="app") as reach,
        pytest.raises(GatewayUnreachable, match="may have arrived"),
    ):
        reach.call(ActionRequest("tickets__bump_ticket", ticket), derive_key=True)
    assert (keys, desk.written) == ([None], ["bump"])


@pytest.mark.parametrize(("derive_key", "key", "writes"), [(False, None, 2), (True, None, 1), (False, "mine", 1)])
def test_a_repeat_is_sent_only_under_a_new_key(reach, desk, ticket, derive_key, key, writes):
    for _ in range(2):
        reach.call(ActionRequest("tickets__close_ticket", ticket, idempotency_key=key), derive_key=derive_key).unwrap()
    assert len(desk.writes) == writes


def test_a_closed_port_means_that_nothing_was_sent():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (
            SyncReachAPI(f"http://127.0.0.1:{deaf.getsockname()[1]}", key="app", retries=1) as reach,
            pytest.raises(GatewayUnreachable, match="Nothing was sent") as failure,
        ):
            reach.call(ActionRequest("tickets__export"))
    assert not failure.value.may_have_arrived
