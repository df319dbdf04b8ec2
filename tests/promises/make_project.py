"""Fills a project folder with what every later version must open: `make_project.py FOLDER`.

A released folder is never made again. For a new format, copy the settings to a folder such as `project-2`, and run
this on it with `REACH_BIN` set. It needs the program `faketime`.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from shop_and_gateway import reach, serve, shop

MASTER_KEY = "test-only-master-key-that-protects-nothing"
TOKEN = "test-only-token-of-the-shop"
PLAN = {
    "idempotency_key": "plan",
    "steps": [
        {"id": "order", "tool": "shop__order", "arguments": {"item": "kettle"}},
        {"id": "refund", "tool": "shop__refund", "arguments": {"item": {"$from": "order", "path": "$.got.item"}}},
    ],
}


def environment(shop_url: str) -> dict[str, str]:
    return {"REACH_MASTER_KEY": MASTER_KEY, "SHOP_URL": shop_url}


def fill(folder: Path, env: dict[str, str]) -> dict[str, Any]:
    """Leaves one of each thing in the store, and gives what a test needs to find them again."""
    reach(folder, env, "secret", "set", "shop", "token", stdin=TOKEN)
    revoked = reach(folder, env, "key", "create", "bot")["key"]
    reach(folder, env, "key", "revoke", "bot")
    bot, lead = (reach(folder, env, "key", "create", caller)["key"] for caller in ["bot", "lead"])
    reach(folder, env, "pause", "shop__list_prices", "--reason", "Prices are being changed.")
    reach(folder, env, "rollout", "set", "shop__list_orders", "v2", "--users", "early")

    with serve(folder, env) as gateway:
        results = {
            "ended": gateway.call(bot, "shop__order", {"item": "tea"}, idempotency_key="tea"),
            "held": gateway.call(bot, "shop__refund", {"item": "cup"}),
            "in_doubt": gateway.call(bot, "shop__ship", {"item": "pot"}),
            "plan": gateway.ask(bot, "POST", "/v1/plans", PLAN),
        }
    statuses = [result["status"] for result in results.values()]
    assert statuses == ["success", "pending", "unknown", "pending"], results

    # No setting makes spending last beyond a month, so this call is made on a clock that is far ahead.
    faketime = shutil.which("faketime") or sys.exit("This needs the program faketime.")
    coupon = ["call", "shop__give_coupon", "--as", "bot", "--context", '{"session": "sale"}']
    reach(folder, env, *coupon, under=[faketime, "--exclude-monotonic", "2100-01-01"])

    calls = {name: result["call_id"] for name, result in results.items()}
    return {"keys": {"bot": bot, "lead": lead, "revoked": revoked}, "calls": calls}


def make(project: Path) -> None:
    if (project / "reach.db").exists():
        sys.exit(f"{project} has a store already.")
    with tempfile.TemporaryDirectory() as scratch, shop() as upstream:
        folder, env = shutil.copytree(project, Path(scratch, "project")), environment(upstream.url)
        contents = fill(folder, env)
        (project / "contents.json").write_text(json.dumps(contents, indent=2) + "\n")
        (project / "checkpoint.json").write_text(json.dumps(reach(folder, env, "audit", "checkpoint")) + "\n")
        with closing(sqlite3.connect(folder / ".reach/reach.db")) as store:
            store.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")
        # Git ignores `.reach/`, so the store lies beside the settings.
        shutil.copyfile(folder / ".reach/reach.db", project / "reach.db")


if __name__ == "__main__":
    make(Path(sys.argv[1]))
