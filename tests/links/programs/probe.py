"""Tries one thing that a sandbox may forbid, and says how it went."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

wish = json.load(sys.stdin)
target = wish.get("target")


def linger():
    with open(target, "a") as file:
        file.write(f"{os.getpid()}\n")
    time.sleep(100)


def fork_and_linger(count, leave_group=False):
    for _ in range(count):
        if os.fork() == 0:
            if leave_group:
                attempt(os.setsid)
            break
    linger()


def attempt(action):
    try:
        return {"done": action()}
    except (OSError, MemoryError) as error:
        return {"denied": type(error).__name__}


ACTIONS = {
    "read": lambda: Path(target).read_text(errors="replace"),
    "list": lambda: os.listdir(target),
    "write": lambda: Path(target).write_text("changed"),
    "chmod": lambda: os.chmod(target, 0o777),
    "touch": lambda: os.utime(target),
    "detach": lambda: subprocess.Popen(["/bin/sleep", "100"], start_new_session=True).pid,
    "connect": lambda: socket.create_connection(("127.0.0.1", target)).close(),
    "datagram": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", target)),
    "unix": lambda: socket.socket(socket.AF_UNIX).connect(target),
    "signal": lambda: os.kill(os.getppid(), 0),
    "environment": lambda: {name: value for name, value in os.environ.items() if name != "LC_CTYPE"},
    "allocate": lambda: len(bytearray(target << 20)),
    "spawn": lambda: subprocess.run(["/bin/true"], check=True).returncode,
    "linger": linger,
    "escape": lambda: fork_and_linger(1, leave_group=True),
    "swarm": lambda: fork_and_linger(4),
    "chatter": lambda: sys.stderr.write("x" * (1 << 20)),
    "babble": lambda: print("not JSON"),
}
print(json.dumps(attempt(ACTIONS[wish["action"]])))
