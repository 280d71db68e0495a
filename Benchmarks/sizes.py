"""Input past the limits, and at many times the usual size."""

import json
import os
import plistlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from home import CONSUMER, SERVICE, Home, Word, parse_figures, private_home, words

NOTHING = Path(os.devnull)
ENDLESS = Path("/dev/zero")


@dataclass
class Cost:
    milliseconds: float
    peak_mib: float


def timed(home: Home, command: list[Word], input_file: Path = NOTHING) -> tuple[Cost, subprocess.CompletedProcess[str]]:
    peak = home.folder / "peak"
    measured = words("time", "-qf", "%M", "-o", peak, *command)
    with input_file.open() as source:
        start = time.perf_counter()
        ending = subprocess.run(measured, stdin=source, capture_output=True, text=True, env=home.environment)
        seconds = time.perf_counter() - start
    return Cost(seconds * 1000, int(peak.read_text()) / 1024), ending


def oversized_commands(home: Home) -> dict[str, tuple[list[Word], Path]]:
    """The arguments and input of each command, by its label."""

    def saved(name: str, text: str) -> Path:
        (home.folder / name).write_text(text)
        return home.folder / name

    call: list[Word] = ["call", "--as", CONSUMER, SERVICE, "echo"]
    attachment: list[Word] = ["--attach", saved("small", "1")]
    settings = {"appConfig": {CONSUMER: {"config": "x" * (1 << 20)}}}
    return {
        "Parameters of 17 MiB": ([*call, "-"], saved("bytes", json.dumps("x" * (17 << 20)))),
        "Endless parameters": ([*call, "-"], ENDLESS),
        "10,000,000 items": ([*call, "-"], saved("items", "[" + "1," * 10_000_000 + "1]")),
        "1,000,000 levels": ([*call, "-"], saved("depth", "[" * 1_000_000 + "]" * 1_000_000)),
        "2,000 attachments": (call + attachment * 2000, NOTHING),
        "An endless manifest": (["app", "register", "-"], ENDLESS),
        "An endless definition": (["service", "add", "-"], ENDLESS),
        "An endless policy": (["policy", "apply", "-"], ENDLESS),
        "App settings of 1 MiB": (["policy", "apply", "-"], saved("settings", json.dumps(settings))),
    }


def refusals(build: Path) -> None:
    print(f"{'Refused':32}{'ms':>10}{'Peak MiB':>10}")
    with private_home(build) as home:
        for label, (arguments, input_file) in oversized_commands(home).items():
            cost, ending = timed(home, ["appkinetics", *arguments], input_file)
            names_a_limit = any(word in ending.stderr for word in ("limit", "is over", "can have"))
            if ending.returncode != 1 or not names_a_limit:
                sys.exit(f"{label}: not refused for its size. Status {ending.returncode}: {ending.stderr[:300]}")
            print(f"{label:32}{cost.milliseconds:10,.1f}{cost.peak_mib:10,.1f}")
        figures = home.probe("limits")
    labels = {
        "connectionsPerApp": "Connection 1,025",
        "channelsPerApp": "Channel 1,025",
        "servicesPerApp": "Service 1,025",
    }
    for key, label in labels.items():
        print(f"{label:32}{figures[key] / 1000:10,.1f}")


# Does one operation of the given size.
Operation = Callable[[Home, int], Cost]


def through_library(what: str) -> Operation:
    def run(home: Home, count: int) -> Cost:
        cost, ending = timed(home, home.probe_command("scale", what, count))
        ending.check_returncode()
        return Cost(parse_figures(ending.stdout)["time_us"] / 1000, cost.peak_mib)

    return run


def from_file(verb: list[str], contents: Callable[[int], bytes]) -> Operation:
    def run(home: Home, count: int) -> Cost:
        document = home.folder / "document"
        document.write_bytes(contents(count))
        cost, ending = timed(home, ["appkinetics", *verb, document])
        ending.check_returncode()
        return cost

    return run


def manifest(count: int) -> bytes:
    entries = {
        "CFBundleIdentifier": "a.b",
        "GDApplicationID": "a.b",
        "GDApplicationVersion": "1",
        "CFBundleURLTypes": [{"CFBundleURLSchemes": [f"scheme{number}" for number in range(count)]}],
    }
    return plistlib.dumps(entries)


def policy(count: int) -> bytes:
    return json.dumps({"disabled": [{"service": f"com.example.s{number}"} for number in range(count)]}).encode()


def median(costs: list[Cost]) -> Cost:
    milliseconds = statistics.median(cost.milliseconds for cost in costs)
    peak_mib = statistics.median(cost.peak_mib for cost in costs)
    return Cost(milliseconds, peak_mib)


def growth(build: Path) -> None:
    cases = [
        ("bytes of parameters", 1_000_000, through_library("bytes")),
        ("keys of parameters", 50_000, through_library("keys")),
        ("attachments", 20, through_library("attachments")),
        ("simultaneous calls", 5000, through_library("calls")),
        ("connections", 100, through_library("connections")),
        ("schemes in a manifest", 2000, from_file(["app", "inspect"], manifest)),
        ("rules in a policy", 2000, from_file(["policy", "apply"], policy)),
    ]
    print(f"{'Growth to ten times':32}{'ms':>10}{'ms, 10x':>10}{'Factor':>8}{'Peak MiB':>10}{'MiB, 10x':>10}")
    with private_home(build) as home:
        for what, count, operation in cases:
            small_costs = []
            large_costs = []
            for _ in range(5):
                small_costs.append(operation(home, count))
                large_costs.append(operation(home, 10 * count))
            small = median(small_costs)
            large = median(large_costs)
            label = f"{count:,} {what}"
            factor = large.milliseconds / small.milliseconds
            print(
                f"{label:32}{small.milliseconds:10,.1f}{large.milliseconds:10,.1f}{factor:8.1f}"
                f"{small.peak_mib:10,.1f}{large.peak_mib:10,.1f}"
            )
