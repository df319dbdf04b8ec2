"""Runs every sample of docs/python.md, in order and in one namespace."""

import ast
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpdesk import ENV, HOOK_SECRET, write_settings
from langchain_openai import ChatOpenAI
from loopback import PATIENCE

from agent_reach import ActionRequest, ReachContext

ROOT = Path(__file__).parents[2]


@pytest.mark.anyio
async def test_the_samples_run(url, reach, desk, model, tmp_path, monkeypatch, capsys):
    project = tmp_path / "my-project"
    write_settings(project)
    monkeypatch.chdir(tmp_path)
    for name, value in ENV.items():
        monkeypatch.setenv(name, value)
    shell_env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "PYTHONPATH": str(ROOT / "sdk/python")}
    names = {"url": url, "key": "app", "approver_key": "lead", "hook_secret": HOOK_SECRET}
    names |= {"model": "m", "chat_model": ChatOpenAI(model="m")}

    def run_here(sample):
        model.script = [("tickets__refund_ticket" if "Refund" in sample else "tickets__query_ticket", {"id": "T10086"})]
        return eval(compile(sample, "python.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)

    def run_in_project(language, sample):
        if language == "sh":
            subprocess.run(sample, shell=True, cwd=project, env=shell_env, check=True)
        else:
            file = project / sample.splitlines()[0].removeprefix("# ")
            file.parent.mkdir()
            file.write_text(sample)

    for language, sample in re.findall(r"```(python|sh)\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        if language == "sh" or sample.startswith("# "):
            run_in_project(language, sample)
        elif inspect.isawaitable(running := run_here(sample)):
            await running

    desk.on_handoff = lambda request: names["on_handoff"](request.body)
    context = ReachContext(callback=f"{desk.url}/hooks")
    booked = reach.wait(reach.call(ActionRequest("scheduler__book", {"day": "2027-03-01"}, context=context)))
    post = desk.posts["/hooks"].get(timeout=PATIENCE)
    names["on_callback"](post.body, post.headers)
    names["reach"].close()

    assert (booked.data, desk.written) == ({"slot": "09:00"}, ["close", "refund"])
    assert capsys.readouterr().out.splitlines() == [
        "success {'id': 'T10086', 'state': 'open'}",
        "tickets__close_ticket",
        "['close']",
        *["success"] * 4,
        "tool",
        "success",
        "6.0",
        "call.ended success",
    ]
