"""Each folder `project*` holds a store that an earlier version made, which this one must open whole."""

import json
import shutil
import time
from pathlib import Path

import pytest
from make_project import PLAN, TOKEN, environment
from shop_and_gateway import reach, serve, shop

HERE = Path(__file__).parent


@pytest.fixture(params=[HERE / "project", *sorted(HERE.glob("project-*"))], ids=lambda folder: folder.name)
def folder(request, tmp_path):
    copy = shutil.copytree(request.param, tmp_path / "project")
    (copy / ".reach").mkdir(mode=0o700)
    (copy / "reach.db").rename(copy / ".reach/reach.db")
    return copy


@pytest.fixture
def keys(folder):
    return json.loads((folder / "contents.json").read_text())["keys"]


@pytest.fixture
def calls(folder):
    return json.loads((folder / "contents.json").read_text())["calls"]


@pytest.fixture
def upstream():
    with shop() as opened:
        yield opened


@pytest.fixture
def env(upstream):
    return environment(upstream.url)


@pytest.fixture
def gateway(folder, env):
    with serve(folder, env) as served:
        yield served


def sent(upstream):
    return [(request.path, request.body) for request in upstream.requests]


def test_the_settings_have_no_error(folder, env):
    assert reach(folder, env, "check")["ok"]


def test_the_audit_chain_verifies_and_goes_on(folder, env):
    def verified():
        found = reach(folder, env, "audit", "verify", "--checkpoint", "checkpoint.json")
        assert found["fault"] is None
        return found["records"]

    stored = json.loads((folder / "checkpoint.json").read_text())["seq"]
    assert verified() == stored
    reach(folder, env, "resume", "shop__list_prices")
    assert verified() == stored + 1


def test_the_audit_records_can_be_read(gateway, keys, calls):
    records = gateway.ask(keys["lead"], "GET", "/v1/audit")["records"]
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    story = [(record["event"], record["arguments"]) for record in records if record["call_id"] == calls["ended"]]
    assert story == [("intent", {"item": "tea"}), ("outcome", {"item": "tea"})]


def test_the_audit_records_get_encrypted(folder, env, gateway):
    def is_readable():
        return any(b'"item":"tea"' in file.read_bytes() for file in (folder / ".reach").glob("reach.db*"))

    deadline = time.monotonic() + 60
    while is_readable():
        assert time.monotonic() < deadline
        gateway.send("none", "GET", "/readyz")
    assert reach(folder, env, "audit", "verify", "--checkpoint", "checkpoint.json")["fault"] is None


def test_the_secret_reaches_the_upstream(gateway, keys, upstream):
    assert gateway.call(keys["bot"], "shop__list_orders", {})["status"] == "success"
    assert [request.authorization for request in upstream.requests] == [f"Bearer {TOKEN}"]


def test_a_created_key_works_and_a_revoked_one_does_not(gateway, keys):
    statuses = {name: gateway.send(key, "GET", "/v1/tools").status_code for name, key in keys.items()}
    assert statuses == {"bot": 200, "lead": 200, "revoked": 401}


def test_the_pause_holds(gateway, keys, upstream):
    error = gateway.call(keys["bot"], "shop__list_prices", {})["error"]
    assert error["code"] == "DISABLED"
    assert "Prices are being changed." in error["message"]
    assert sent(upstream) == []


def test_the_rollout_keeps_its_users(gateway, keys, upstream):
    for user in ["early", "late"]:
        gateway.call(keys["bot"], "shop__list_orders", {}, context={"user": user})
    assert sent(upstream) == [("/v2/orders", None), ("/orders", None)]


def test_the_budget_has_one_of_its_two_calls_left(gateway, keys, upstream):
    first, second = (gateway.call(keys["bot"], "shop__give_coupon", {}, context={"session": "sale"}) for _ in range(2))
    assert first["status"] == "success"
    assert second["error"]["code"] == "BUDGET_EXCEEDED"
    assert len(upstream.requests) == 1


def test_the_ended_write_is_known_by_its_arguments(gateway, keys, calls, upstream):
    result = gateway.call(keys["bot"], "shop__order", {"item": "tea"})
    assert (result["error"]["code"], result["questions"][0]["default"]) == ("ALREADY_DONE", calls["ended"])
    assert result["data"] == {"path": "/orders", "got": {"item": "tea"}}
    assert sent(upstream) == []


def test_the_ended_write_is_replayed_under_its_key(gateway, keys, calls, upstream):
    result = gateway.call(keys["bot"], "shop__order", {"item": "tea"}, idempotency_key="tea")
    assert (result["status"], result["replayed"], result["call_id"]) == ("success", True, calls["ended"])
    assert result["data"] == {"path": "/orders", "got": {"item": "tea"}}
    assert sent(upstream) == []


def test_the_held_call_is_sent_once_when_approved(gateway, keys, calls, upstream):
    joined = gateway.call(keys["bot"], "shop__refund", {"item": "cup"})
    assert (joined["status"], joined["call_id"], sent(upstream)) == ("pending", calls["held"], [])
    for _ in range(2):
        assert gateway.ask(keys["lead"], "POST", f"/v1/calls/{calls['held']}/approve")["status"] == "success"
    assert sent(upstream) == [("/refunds", {"item": "cup"})]
    assert upstream.requests[0].call_id == calls["held"]


def test_the_call_in_doubt_is_not_sent_and_can_be_settled(gateway, keys, calls, upstream):
    repeat = gateway.call(keys["bot"], "shop__ship", {"item": "pot"})
    assert (repeat["status"], repeat["call_id"]) == ("unknown", calls["in_doubt"])
    settled = gateway.ask(keys["lead"], "POST", f"/v1/calls/{calls['in_doubt']}/settle", {"took_effect": True})
    assert settled["status"] == "success"
    assert sent(upstream) == []


def test_the_plan_goes_on_from_its_held_step(gateway, keys, calls, upstream):
    joined = gateway.ask(keys["bot"], "POST", "/v1/plans", PLAN)
    assert (joined["status"], joined["call_id"]) == ("pending", calls["plan"])
    gateway.ask(keys["lead"], "POST", f"/v1/calls/{joined['data']['steps']['refund']['call_id']}/approve")
    ended = gateway.ask(keys["bot"], "GET", f"/v1/calls/{calls['plan']}?wait=60s")
    assert (ended["status"], sorted(ended["data"]["writes"])) == ("success", ["order", "refund"])
    assert sent(upstream) == [("/refunds", {"item": "kettle"})]
