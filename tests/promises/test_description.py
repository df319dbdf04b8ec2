"""Schemathesis holds a running gateway to its own `/openapi.json`.

For a longer run, set `REACH_EXAMPLES` to the number of requests for each route, and `REACH_SEED` to any number.
"""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from shop_and_gateway import serve, shop

EXAMPLES = os.environ.get("REACH_EXAMPLES")
SEED = os.environ.get("REACH_SEED", "1")

# No callback is listed, so the gateway connects to the shop alone, whatever URL a request holds.
SETTINGS = """version: 1
listen: 127.0.0.1:0
loop_guard: false
agents:
  bot: { key: { env: BOT_KEY }, roles: [worker], may: [name_users, relay_confirmation] }
people:
  lead: { key: { env: LEAD_KEY }, roles: [worker, operations] }
roles:
  worker: { allow: ["*"] }
  operations: { approve: ["*"], admin: true }
"""
OPERATIONS = """breaker: false
operations:
  - { id: list_orders, method: GET, path: /orders, parameters: { additionalProperties: true } }
  - { id: get_order, method: GET, path: "/orders/{id}", parameters: { required: [id], properties: { id: {} } } }
  - { id: order, method: POST, path: /orders, level: execute, parameters: { additionalProperties: true } }
  - { id: ship, method: POST, path: /parcels, level: execute, parameters: { additionalProperties: true } }
  - { id: refund, method: POST, path: /refunds, confirm_by: user, parameters: { additionalProperties: true } }
"""
STATUSES = {
    "list_orders": "success",
    "get_order": "needs_input",
    "order": "success",
    "ship": "unknown",
    "refund": "pending",
    "missing": "denied",
}

# The coverage and stateful phases take minutes.
PHASES = "coverage,fuzzing,stateful" if EXAMPLES else "fuzzing"


def make_calls(gateway, caller):
    """The ids of new calls, by the route that they suit. Each route has its own, since deciding a call ends it."""
    numbers = itertools.count()

    def call(tool, status):
        result = gateway.call("bot", f"shop__{tool}", {"n": next(numbers)})
        assert result["status"] == status, result
        return result["call_id"]

    def hand_off():
        link = {"call_id": str(next(numbers)), "trace_id": "t", "operation": "shop__refund", "handoff": 1, "chain": []}
        link |= {"initiator": f"agent://{caller}", "target": "agent://reach", "arguments": {"n": next(numbers)}}
        return gateway.ask(caller, "POST", "/v1/handoffs", link)["result"]["call_id"]

    def every_status():
        return [call(tool, status) for tool, status in STATUSES.items()]

    return {
        "/v1/calls/{id}": every_status(),
        "/v1/calls/{id}/feedback": every_status(),
        "/v1/calls/{id}/cancel": every_status(),
        "/v1/calls/{id}/approve": [call("refund", "pending") for _ in range(3)],
        "/v1/calls/{id}/reject": [call("refund", "pending") for _ in range(3)],
        "/v1/calls/{id}/settle": [call("ship", "unknown") for _ in range(3)],
        "/v1/handoffs/{id}": [hand_off()],
        "/v1/handoffs/{id}/cancel": [hand_off()],
    }


def schemathesis_settings(caller, calls):
    """Random text names no tool, call or caller, so without these nearly every answer would be a refusal."""
    tools = [f"shop__{tool}" for tool in STATUSES]
    bodies = {
        "body.tool": tools,
        "body.operation": tools,
        "body.steps[*].tool": tools,
        "body.query": ["list orders", "get order 7"],
        "body.as": ["bot"],
        "body.initiator": [f"agent://{caller}"],
        "body.target": ["agent://reach"],
    }

    def draw(place, dictionary):
        return f'parameters."{place}" = {{ dictionary = "{dictionary}", probability = 0.9 }}'

    lines = [f'dictionaries."{name}".values = {json.dumps(values)}' for name, values in (bodies | calls).items()]
    lines += [draw(place, place) for place in bodies]
    lines += [f'[[operations]]\ninclude-path = "{path}"\n{draw("path.id", path)}' for path in calls]
    return "\n".join(lines)


@pytest.mark.parametrize("caller", ["bot", "lead"], ids=["agent", "admin"])
def test_every_route_keeps_to_the_description(tmp_path, caller):
    with shop() as upstream:
        (tmp_path / "receptors").mkdir()
        (tmp_path / "receptors/shop.yaml").write_text(f"id: shop\ntype: http\nbase_url: {upstream.url}\n{OPERATIONS}")
        (tmp_path / "reach.yaml").write_text(SETTINGS)
        with serve(tmp_path, {"BOT_KEY": "bot", "LEAD_KEY": "lead"}) as gateway:
            calls = make_calls(gateway, caller)
            (tmp_path / "schemathesis.toml").write_text(schemathesis_settings(caller, calls))

            command = [sys.executable, "-m", "schemathesis.cli", "run", f"{gateway.url}/openapi.json"]
            command += ["--header", f"Authorization: Bearer {caller}", "--checks", "all", "--phases", PHASES]
            command += ["--seed", SEED, "--max-examples", EXAMPLES or "10", "--no-shrink", "--continue-on-failure"]
            # Health checks judge the speed of the machine, not the gateway.
            command += ["--suppress-health-check", "all"]
            env = {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("schemathesis_hooks.py"))}
            run = subprocess.run(command, cwd=tmp_path, env=env, check=False)
    assert run.returncode == 0, "Schemathesis found faults; its report is in the captured output"
