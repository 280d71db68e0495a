"""A real home for a benchmark, not a development one: authentication, policy and encryption are as shipped."""

import contextlib
import ctypes
import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PROVIDER = "com.example.bench-provider"
CONSUMER = "com.example.bench-consumer"
IDLER = "com.example.bench-idler"
SERVICE = "com.example.bench"
USER = "bench@example.com"
DENIED_METHOD = "forbidden"

# Figures by name, as bench-probe prints them.
Figures = dict[str, float]
# One word of a command.
Word = str | float | Path


class Process:
    """A program that works until its input ends."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.process = process
        self.input = process.stdin
        self.output = process.stdout

    def read_line(self) -> str:
        line = self.output.readline()
        if not line:
            raise subprocess.CalledProcessError(self.process.wait(), self.process.args)
        return line.rstrip("\n")

    def ask(self) -> Figures:
        """Has `bench-probe repeat` give its figures so far."""
        print(file=self.input, flush=True)
        return parse_figures(self.read_line())

    def finish(self) -> Figures:
        """Ends `bench-probe repeat` or `subscribe`, which gives its last figures only if nothing failed."""
        self.input.close()
        return parse_figures(self.read_line())


@contextlib.contextmanager
def started(*command: Word, environment: dict[str, str] | None = None) -> Iterator[Process]:
    """Runs a program beside the block. After the block, it ends the program's input and waits for it."""
    pipe = subprocess.PIPE
    with subprocess.Popen(words(*command), stdin=pipe, stdout=pipe, text=True, env=environment) as process:
        try:
            yield Process(process)
        except BaseException:
            process.terminate()
            raise


class Home:
    """A private broker's home, and the commands that work on it."""

    def __init__(self, build: Path, folder: Path) -> None:
        self.folder = folder
        self.command_line = build / "appkinetics"
        self.program = build / "bench-probe"
        askpass = folder / "askpass"
        askpass.write_text("#!/bin/sh\necho benchmark password\n")
        askpass.chmod(0o700)
        self.environment = environment_for(build) | {
            "APPKINETICS_HOME": str(folder),
            "APPKINETICS_ASKPASS": str(askpass),
            "PATH": f"{build}:{os.environ['PATH']}",
        }
        self.broker: int = self.json("status")["pid"]

    def output(self, *command: Word, text: str = "") -> str:
        """Runs a command with that text as its input."""
        ending = subprocess.run(
            words(*command), input=text, stdout=subprocess.PIPE, text=True, env=self.environment, check=True
        )
        return ending.stdout

    def cli(self, *arguments: Word, text: str = "") -> str:
        return self.output(self.command_line, *arguments, text=text)

    def json(self, *arguments: Word) -> Any:
        return json.loads(self.cli(*arguments, "--json"))

    def add_app(self, app: str, *options: Word) -> None:
        """Registers an app with those options, and activates it."""
        self.cli("app", "register", "--bundle-id", app, *options)
        key = self.cli("access-key", "issue", app, "--user", USER)
        self.cli("activate", "--as", app, "--user", USER, text=key)

    def apply_policy(self, *other_consumers: str) -> None:
        """Has each call checked against a rule that admits it, and one that refuses the same app another method."""
        consumers = [CONSUMER, *other_consumers]
        rules = [
            {"service": SERVICE, "allow": consumers},
            {"service": SERVICE, "methods": [DENIED_METHOD], "deny": consumers},
        ]
        self.cli("policy", "apply", "-", text=json.dumps({"accessRules": rules}))
        call = words(self.command_line, "call", "--as", CONSUMER, "--to", PROVIDER, SERVICE, DENIED_METHOD)
        ending = subprocess.run(call, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=self.environment)
        if "Policy does not let" not in ending.stderr:
            raise RuntimeError(f"The access rules did not refuse a call. It ended with: {ending.stderr}")

    def probe_command(self, *arguments: Word, app: str = CONSUMER) -> list[Word]:
        return ["env", f"APPKINETICS_APP={app}", self.program, *arguments]

    def probe(self, *arguments: Word) -> Figures:
        return parse_figures(self.output(*self.probe_command(*arguments)))

    def start_probe(self, *arguments: Word, app: str = CONSUMER) -> contextlib.AbstractContextManager[Process]:
        return started(*self.probe_command(*arguments, app=app), environment=self.environment)

    def broker_cpu_seconds(self) -> float:
        """The process's CPU clock counts nanoseconds, and unlike /proc/PID/task it includes threads that have ended."""
        clock = ctypes.c_int()
        error = ctypes.CDLL(None).clock_getcpuclockid(self.broker, ctypes.byref(clock))
        if error:
            raise OSError(error, f"The broker's CPU time cannot be read: {os.strerror(error)}")
        return time.clock_gettime(clock.value)


@contextlib.contextmanager
def private_home(build: Path) -> Iterator[Home]:
    """A new broker with three activated apps and access rules.

    It inherits this process's CPUs and limits, and ends with the block.
    """
    keeper = ["sh", "-c", 'echo "$APPKINETICS_HOME" && exec cat']
    with started(build / "appkinetics", "run", "--", *keeper, environment=environment_for(build)) as run:
        home = Home(build, Path(run.read_line()))
        home.add_app(PROVIDER, "--exec", home.program, "--provides", SERVICE)
        home.add_app(CONSUMER, "--exec", home.program)
        home.add_app(IDLER, "--exec", home.program)
        home.apply_policy()
        yield home


def environment_for(build: Path) -> dict[str, str]:
    """Apps in C and Python find the library that was built, and the checkout's package."""
    package = Path(__file__).resolve().parent.parent / "python"
    return os.environ | {"LD_LIBRARY_PATH": str(build), "PYTHONPATH": f"{package}:{build}"}


def words(*command: Word) -> list[str]:
    return [str(word) for word in command]


def parse_figures(output: str) -> Figures:
    """The numbers in the last line of JSON that a program printed."""
    fields = json.loads(output.splitlines()[-1])
    return {name: value for name, value in fields.items() if not isinstance(value, str)}


def kernel_figure(status_file: Path, field: str) -> int:
    """A number from a status file under /proc."""
    lines = status_file.read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":"))
