"""The 64-byte round trip in C, in Python and to a worker, beside Swift's and those of their rivals."""

import contextlib
import subprocess
from pathlib import Path

import baselines
from home import CONSUMER, SERVICE, Figures, Home, Word, parse_figures, words

ECHOES = Path(__file__).resolve().with_name("echoes")
CHECKOUT = ECHOES.parent.parent
C_ECHO = baselines.PROGRAMS / "echo"
WORKER = "com.example.bench-worker"


class Languages:
    """Registers an app of each kind as a provider and as a consumer. The first call launches each provider."""

    def __init__(self, home: Home) -> None:
        self.home = home
        tools = home.output(CHECKOUT / "scripts/python-tools", "bench").strip()
        self.python: list[Word] = [Path(tools, "python"), "-B"]
        include = CHECKOUT / "Sources/CAppKinetics/include"
        library = home.program.with_name("libappkinetics.so.0")
        subprocess.run(
            words("cc", "-O2", "-Wall", f"-I{include}", "-o", C_ECHO, ECHOES / "echo.c", library), check=True
        )
        home.output(CHECKOUT / "scripts/build-extension", library.parent, library.parent)
        self.programs: dict[str, list[Word]] = {"c": [C_ECHO]}
        for flavour in "blocking", "asyncio":
            self.programs[flavour] = [*self.python, ECHOES / "echoes.py", flavour]
        for kind, (program, *arguments) in self.programs.items():
            registration = ["--exec", program, *(["--", *arguments] if arguments else [])]
            home.add_app(f"com.example.bench-{kind}", "--provides", SERVICE, *registration)
            home.add_app(f"{CONSUMER}-{kind}", *registration)
        home.add_app(WORKER, "--provides", SERVICE, "--worker", "--", *self.python, ECHOES / "echo_worker.py")
        home.apply_policy(*(f"{CONSUMER}-{kind}" for kind in self.programs))

    def measure(self, seconds: float) -> Figures:
        """One round."""
        home = self.home
        rounds = {"swift": home.probe("task", seconds, 64)}
        for kind, program in self.programs.items():
            call = [*program, f"com.example.bench-{kind}", seconds]
            rounds[kind] = parse_figures(home.output("env", f"APPKINETICS_APP={CONSUMER}-{kind}", *call))
        rounds["worker"] = parse_figures(
            home.output("env", f"PROVIDER={WORKER}", *home.probe_command("task", seconds, 64))
        )
        rounds["dbus_fast"] = self.measure_rival("dbus", seconds)
        rounds["grpcio"] = self.measure_rival("grpc", seconds)
        figures = {f"{kind}_us": measured["rtt_p50_us"] for kind, measured in rounds.items()}
        return figures | {"sd_bus_us": baselines.measure("dbus-broker", seconds)["rtt_64b_p50_us"]}

    def measure_rival(self, library: str, seconds: float) -> Figures:
        with contextlib.ExitStack() as stack:
            path = baselines.socket_path(stack)
            if library == "dbus":
                baselines.start_dbus_broker(stack, path)
            program = [*self.python, ECHOES / "echoes.py", library, path]
            baselines.serve(stack, *program)
            return parse_figures(self.home.output(*program, seconds))
