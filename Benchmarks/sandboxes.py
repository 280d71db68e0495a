"""Calls and launches of sandboxed apps, beside those of the same apps unconfined."""

import time

from home import CONSUMER, SERVICE, Figures, Home, Word, parse_figures
from languages import ECHOES

# The suffix of each app's bundle ID and figures, with its options.
VARIANTS: dict[str, list[Word]] = {"free": [], "boxed": ["--sandbox", "--allow", "env=PROVIDER"]}


class Sandboxes:
    """Registers each kind of provider, and a calling program, with a sandbox and without."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.kinds: dict[str, list[Word]] = {
            "program": ["--exec", home.program],
            "worker": ["--worker", "--", "/usr/bin/python3", "-B", ECHOES / "echo_worker.py"],
            "handler": ["--", "/usr/bin/cat"],
        }
        for variant, options in VARIANTS.items():
            home.add_app(f"{CONSUMER}-{variant}", *options, "--exec", home.program)
            for kind, command in self.kinds.items():
                home.add_app(f"com.example.bench-{kind}-{variant}", "--provides", SERVICE, *options, *command)
        home.apply_policy(*(f"{CONSUMER}-{variant}" for variant in VARIANTS))

    def measure(self, seconds: float) -> Figures:
        """One round."""
        figures: Figures = {}
        for kind in self.kinds:
            for variant in VARIANTS:
                provider = f"com.example.bench-{kind}-{variant}"
                figures[f"{kind}_{variant}_launch_ms"] = self.launch(provider)
                figures[f"{kind}_{variant}_us"] = self.round_trip(f"{CONSUMER}-{variant}", provider, seconds)
        return figures

    def launch(self, provider: str) -> float:
        """The milliseconds of a whole `appkinetics call` that finds the app stopped."""
        self.home.cli("app", "stop", provider)
        start = time.perf_counter()
        self.home.cli("call", "--as", CONSUMER, "--to", provider, SERVICE, "echo", "1")
        return (time.perf_counter() - start) * 1e3

    def round_trip(self, caller: str, provider: str, seconds: float) -> float:
        run: list[Word] = [self.home.command_line, "app", "run", caller, "--", "task", seconds, 64]
        return parse_figures(self.home.output("env", f"PROVIDER={provider}", *run))["rtt_p50_us"]
