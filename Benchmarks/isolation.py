"""What other apps cost an app: their heavy work, and their number. Each measurement returns the targets it missed."""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from home import CONSUMER, IDLER, PROVIDER, SERVICE, Home, Word, private_home

WIPED = "com.example.bench-wiped"
FLOODER = "com.example.bench-flooder"
# Each flood has a connection of its own, or the cheap requests would wait behind the costly ones.
FLOODS = ["block", "discovery"]
REQUESTS_IN_FLIGHT = 1000
SLOWEST_CALL_MS = 50

FEW_APPS = 10
ROUNDS = 10
COMMANDS_PER_ROUND = 10
MOST_COST_RATIO = 2


def count_files(home: Home, prefix: str) -> int:
    """It searches the whole data folder, so that files which were only moved aside do not pass for deleted."""
    return sum(name.startswith(prefix) for _, _, names in os.walk(home.folder / "data") for name in names)


def fill_container(home: Home, count: int) -> str:
    """Gives the app that many files, and returns the prefix of their names on the disk.

    All but one are copies, since a wipe reads none of them, and the library would sync each.
    """
    folder = home.folder / "data/containers" / WIPED / "files"
    home.cli("files", "--as", WIPED, "put", "-", "file", text="x" * 1000)
    sealed = max(folder.iterdir(), key=lambda file: file.stat().st_size)
    contents = sealed.read_bytes()
    for number in range(1, count):
        sealed.with_name(f"{sealed.name}{number}").write_bytes(contents)
    # Files that have not reached the disk are much quicker to delete.
    os.sync()
    return sealed.name


def calls_beside_wipe(build: Path, files: int) -> list[str]:
    with private_home(build) as home, contextlib.ExitStack() as probes:
        home.add_app(FLOODER, "--exec", home.program)
        home.add_app(WIPED)
        prefix = fill_container(home, files)
        if count_files(home, prefix) != files:
            sys.exit(f"The container does not have the {files:,} files that are to be wiped.")

        caller = probes.enter_context(home.start_probe("repeat", "echo", 1))
        # The answer shows that the calls have begun, so they also meet the first burst of the floods.
        caller.ask()
        running = {"echo": caller}
        for request in FLOODS:
            probe = home.start_probe("repeat", request, REQUESTS_IN_FLIGHT, app=FLOODER)
            running[request] = probes.enter_context(probe)
        for request in FLOODS:
            running[request].ask()

        before = {request: probe.ask()["answered"] for request, probe in running.items()}
        start = time.perf_counter()
        home.cli("app", "wipe", WIPED, "--yes")
        seconds = time.perf_counter() - start
        answered = {request: probe.ask()["answered"] - before[request] for request, probe in running.items()}
        files_left = count_files(home, prefix)

        # A probe's tasks stop early only on an error, and then finishing fails. So the floods never paused.
        for request in FLOODS:
            running[request].finish()
        slowest = caller.finish()["slowest_us"] / 1000
        is_activated = home.json("app", "show", WIPED)["activated"]
        if is_activated or (home.folder / "data/containers" / WIPED).exists() or files_left > 0:
            sys.exit(f"The wipe reported success, but left the app activated or its files there ({files_left:,}).")

    print(f"Beside a wipe of {files:,} files and two floods")
    print(f"{'The wipe (s)':48}{seconds:10,.1f}")
    print(f"{'Blocks set meanwhile':48}{answered['block']:10,.0f}")
    print(f"{'Discoveries answered meanwhile':48}{answered['discovery']:10,.0f}")
    print(f"{'Calls between two other apps meanwhile':48}{answered['echo']:10,.0f}")
    print(f"{'Their slowest call (ms)':48}{slowest:10,.1f}   target: under {SLOWEST_CALL_MS}")
    misses = [f"no {request} request was answered during the wipe" for request in running if not answered[request]]
    if slowest >= SLOWEST_CALL_MS:
        misses.append(f"the slowest call beside a wipe took {slowest:,.1f} ms, not under {SLOWEST_CALL_MS}")
    return misses


def app_options(home: Home, app: str) -> list[Word]:
    """Gives an app a program and a service that no other has. The program is never launched."""
    program = home.folder / "programs" / app
    program.parent.mkdir(exist_ok=True)
    shutil.copy("/bin/true", program)
    return ["--exec", program, "--provides", f"{app}.service"]


def populate(home: Home, count: int) -> None:
    """Brings the home to that many activated apps, each with a program and a service, and launches the provider."""
    for app in (CONSUMER, IDLER):
        home.cli("app", "register", "--bundle-id", app, "--provides", f"{app}.service")
    apps = [f"com.example.app{number}" for number in range(count - len((PROVIDER, CONSUMER, IDLER)))]
    # Much of each command is waiting for the disk, so several run at a time.
    with ThreadPoolExecutor(max_workers=4) as pool:
        list(pool.map(lambda app: home.add_app(app, *app_options(home, app)), apps))
    activated = sum(app["activated"] for app in home.json("app", "list"))
    if activated != count:
        sys.exit(f"{activated:,} apps are activated, and there should be {count:,}.")
    home.cli("call", "--as", CONSUMER, SERVICE, "echo", "1")


def settled_cpu_seconds(home: Home) -> float:
    """The broker's CPU time once it is idle, so that work which it does after answering counts too."""
    seconds = home.broker_cpu_seconds()
    for _ in range(100):
        time.sleep(0.01)
        earlier = seconds
        seconds = home.broker_cpu_seconds()
        if seconds == earlier:
            break
    return seconds


def cost_of_calls(home: Home) -> float:
    before = settled_cpu_seconds(home)
    for _ in range(COMMANDS_PER_ROUND):
        home.cli("call", "--as", CONSUMER, SERVICE, "echo", "1")
    return settled_cpu_seconds(home) - before


def cost_of_registrations(home: Home) -> float:
    """Each app is removed again, outside the measurement, so that the number of apps stays as it is."""
    seconds = 0.0
    for _ in range(COMMANDS_PER_ROUND):
        app = f"com.example.new{time.monotonic_ns()}"
        options = app_options(home, app)
        before = settled_cpu_seconds(home)
        home.cli("app", "register", "--bundle-id", app, *options)
        seconds += settled_cpu_seconds(home) - before
        home.cli("app", "remove", app)
    return seconds


def cost_of_apps(build: Path, many: int) -> list[str]:
    costs: dict[str, Callable[[Home], float]] = {"call": cost_of_calls, "app register": cost_of_registrations}
    misses = []
    with private_home(build) as small_home, private_home(build) as large_home:
        populate(small_home, FEW_APPS)
        start = time.perf_counter()
        populate(large_home, many)
        setup_seconds = time.perf_counter() - start
        print(f"{'Broker CPU for one command (ms)':32}{f'{FEW_APPS} apps':>12}{f'{many:,} apps':>12}{'Ratio':>8}")
        for verb, cost in costs.items():
            small_seconds = 0.0
            large_seconds = 0.0
            # The homes take turns, since a shared machine changes speed within seconds.
            for _ in range(ROUNDS):
                small_seconds += cost(small_home)
                large_seconds += cost(large_home)
            small = small_seconds * 1000 / (ROUNDS * COMMANDS_PER_ROUND)
            large = large_seconds * 1000 / (ROUNDS * COMMANDS_PER_ROUND)
            ratio = large / small
            print(f"{verb:32}{small:12,.2f}{large:12,.2f}{ratio:8.2f}   target: at most {MOST_COST_RATIO}")
            if ratio > MOST_COST_RATIO:
                misses.append(f"`{verb}` costs {ratio:.2f} times as much with {many:,} apps as with {FEW_APPS}")
        for home in (small_home, large_home):
            if not home.json("app", "show", PROVIDER)["pids"]:
                sys.exit("The provider did not stay connected.")
    print(f"Registering and activating the {many:,} apps took {setup_seconds:,.0f} s.")
    return misses
