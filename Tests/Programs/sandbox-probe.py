#!/usr/bin/python3
"""Says which of the things that a test has set up it can reach.

With an argument it is a program, and the argument is a JSON object of the targets. With "--worker" it is a worker, and
without arguments a handler. Both get the targets as their parameters.
"""

import json
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path


def connect(family: int, address: str | tuple[str, int]) -> None:
    with socket.socket(family) as client:
        client.connect(address)


def require(holds: bool) -> None:
    if not holds:
        raise OSError


def find_in_environments(text: str) -> None:
    def holds_it(process: Path) -> bool:
        try:
            return text.encode() in (process / "environ").read_bytes()
        except OSError:
            return False

    require(any(holds_it(process) for process in Path("/proc").glob("[0-9]*")))


def reach_terminal(device: str) -> None:
    """The user's terminal is known by its device and inode, and may be behind any descriptor of any visible process."""
    for descriptor in Path("/proc").glob("[0-9]*/fd/*"):
        try:
            status = descriptor.stat()
        except OSError:
            continue
        if f"{status.st_dev} {status.st_ino}" == device:
            return
    os.close(os.open("/dev/tty", os.O_RDONLY))


ATTEMPTS: dict[str, Callable[[str], object]] = {
    "socket": lambda path: connect(socket.AF_UNIX, path),
    "abstract": lambda name: connect(socket.AF_UNIX, "\0" + name),
    "port": lambda port: connect(socket.AF_INET, ("127.0.0.1", int(port))),
    "list": lambda path: require(any(Path(path).iterdir())),
    "read": lambda path: Path(path).read_bytes(),
    "write": lambda path: os.close(os.open(path, os.O_WRONLY)),
    "process": lambda pid: os.kill(int(pid), 0),
    "environment": find_in_environments,
    "terminal": reach_terminal,
}


def reached(targets: dict[str, list[str]]) -> list[str]:
    """Each target is a kind of attempt, and what to make it on."""
    names = []
    for name, (kind, subject) in sorted(targets.items()):
        try:
            ATTEMPTS[kind](subject)
        except OSError:
            continue
        names.append(name)
    return names


def work() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        result = {"params": reached(request["params"]["params"])}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


if sys.argv[1:] == ["--worker"]:
    work()
else:
    print(json.dumps(reached(json.loads(sys.argv[1] if len(sys.argv) > 1 else sys.stdin.read()))))
