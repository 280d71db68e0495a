"""What AppKinetics is compared with: builds the programs in peers/, starts their servers and measures one round."""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from home import Figures, Word, words

CASES = ["floor-direct", "floor-relay", "floor-sealed", "dbus-daemon", "dbus-broker", "grpc"]
SOURCES = Path(__file__).resolve().with_name("peers")
PROGRAMS = SOURCES.parent.parent / ".build/peers"
TOOL = PROGRAMS / "peerbench"
GRPC_TOOL = PROGRAMS / "peerbench-grpc"
# The echo's name on the bus, and its interface.
ECHO_NAME = "org.example.Echo"
# A client that runs for longer is stuck.
CLIENT_SECONDS = 60
PR_SET_PDEATHSIG = 1
DAEMON_CONFIG = """<busconfig>
  <listen>unix:path={path}</listen>
  <auth>EXTERNAL</auth>
  <policy context="default">
    <allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
  </policy>
  <limit name="max_connections_per_user">2048</limit>
</busconfig>
"""


@dataclass
class Servers:
    """The running servers of a case, and how its client reaches them."""

    client: list[Word]
    echo: int
    # The process ID is 0 where the case has no broker.
    broker: int = 0
    descriptors: Sequence[int] = ()


def build() -> None:
    """Compiles whatever has changed since the last run."""
    PROGRAMS.mkdir(parents=True, exist_ok=True)
    # The folder is given as a relative path, since make cannot take one with spaces.
    output = os.path.relpath(PROGRAMS, SOURCES)
    if subprocess.call(["make", "--silent", "--no-print-directory", f"OUT={output}"], cwd=SOURCES) != 0:
        sys.exit("The baselines could not be built. Install what they need with: scripts/packages bench")


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def spawn(stack: contextlib.ExitStack, *command: Word, descriptors: Sequence[int] = ()) -> subprocess.Popen[str]:
    """Starts a process that is killed when `stack` unwinds."""
    process = subprocess.Popen(
        words(*command),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        pass_fds=descriptors,
        preexec_fn=die_with_parent,
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def serve(stack: contextlib.ExitStack, *command: Word, descriptors: Sequence[int] = ()) -> int:
    """Starts a server, waits for its first line, and returns its process ID."""
    process = spawn(stack, *command, descriptors=descriptors)
    assert process.stdout
    if not process.stdout.readline():
        raise RuntimeError(f"{Path(str(command[0])).name} {command[1]} did not start")
    return process.pid


def start_dbus_daemon(stack: contextlib.ExitStack, path: Path) -> int:
    config = path.with_suffix(".conf")
    config.write_text(DAEMON_CONFIG.format(path=path))
    options = [f"--config-file={config}", "--nofork", "--nopidfile", "--nosyslog", "--print-address"]
    return serve(stack, "dbus-daemon", *options)


def start_dbus_broker(stack: contextlib.ExitStack, path: Path) -> int:
    ours, theirs = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    options = [f"--controller={theirs.fileno()}", "--machine-id=" + "1" * 32, f"--max-bytes={512 << 20}"]
    with ours:
        with theirs:
            broker = spawn(stack, "dbus-broker", *options, "--max-fds=4096", descriptors=[theirs.fileno()])
        serve(stack, TOOL, "controller", path, ours.fileno(), descriptors=[ours.fileno()])
    return broker.pid


def start_sealed_echo(stack: contextlib.ExitStack) -> Servers:
    ours, theirs = socket.socketpair()
    stack.enter_context(ours)
    with theirs:
        echo = serve(stack, TOOL, "echo-sealed", theirs.fileno(), descriptors=[theirs.fileno()])
    return Servers([TOOL, "client-sealed", ours.fileno()], echo, descriptors=[ours.fileno()])


def socket_path(stack: contextlib.ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="peerbench-")), "socket")


def start_servers(stack: contextlib.ExitStack, case: str, path: Path) -> Servers:
    match case:
        case "floor-direct":
            return Servers([TOOL, "client-raw", path], serve(stack, TOOL, "echo-direct", path))
        case "floor-relay":
            relay = serve(stack, TOOL, "relay", path)
            return Servers([TOOL, "client-raw", path], serve(stack, TOOL, "echo-relay", path), relay)
        case "floor-sealed":
            return start_sealed_echo(stack)
        case "dbus-daemon":
            daemon = start_dbus_daemon(stack, path)
            return Servers([TOOL, "client-dbus", path], serve(stack, TOOL, "echo-dbus", path), daemon)
        case "dbus-broker":
            broker = start_dbus_broker(stack, path)
            return Servers([TOOL, "client-dbus", path], serve(stack, TOOL, "echo-dbus", path), broker)
        case "grpc":
            return Servers([GRPC_TOOL, "client-grpc", path], serve(stack, GRPC_TOOL, "echo-grpc", path))
        case _:
            raise ValueError(f"There is no case {case}.")


@contextlib.contextmanager
def busctl_call() -> Iterator[list[Word]]:
    """Gives a command that echoes one byte through a private dbus-broker, which ends with the block."""
    busctl = shutil.which("busctl")
    if not busctl:
        sys.exit("There is no busctl. Install it with: scripts/packages bench")
    with contextlib.ExitStack() as stack:
        path = socket_path(stack)
        start_servers(stack, "dbus-broker", path)
        yield [
            Path(busctl).resolve(),
            f"--address=unix:path={path}",
            "call",
            ECHO_NAME,
            "/",
            ECHO_NAME,
            "Echo",
            "ay",
            1,
            1,
        ]


def foreign_cpu_seconds() -> float:
    """Busy time of the whole system less that of this script and its children."""
    # These are the user, nice and system times.
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:4]]
    return sum(ticks) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def measure(case: str, phase_seconds: float) -> Figures:
    """One round, with servers of its own."""
    began = time.monotonic()
    foreign_before = foreign_cpu_seconds()
    with contextlib.ExitStack() as stack:
        servers = start_servers(stack, case, socket_path(stack))
        command = [*servers.client, servers.broker, servers.echo, phase_seconds]
        client = spawn(stack, *command, descriptors=servers.descriptors)
        output, _ = client.communicate(timeout=CLIENT_SECONDS)
        if client.returncode != 0:
            raise RuntimeError(f"the client of {case} failed")
    foreign = (foreign_cpu_seconds() - foreign_before) / (time.monotonic() - began)
    figures: Figures = json.loads(output)
    figures["foreign_cpu"] = round(max(foreign, 0.0), 2)
    return figures


def signals(listeners: int, phase_seconds: float) -> Figures:
    """One round of 64-byte signals through a private dbus-broker."""
    with contextlib.ExitStack() as stack:
        path = socket_path(stack)
        start_dbus_broker(stack, path)
        for _ in range(listeners):
            serve(stack, TOOL, "listener", path)
        emitter = spawn(stack, TOOL, "emitter", path, listeners, phase_seconds)
        output, _ = emitter.communicate(timeout=CLIENT_SECONDS)
        if emitter.returncode != 0:
            raise RuntimeError("the emitter of signals failed")
    figures: Figures = json.loads(output)
    return figures
