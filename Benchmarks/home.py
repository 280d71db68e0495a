"""A real home for a benchmark, not a development one: authentication, policy and encryption are as shipped."""
import json
import os
import subprocess
import sys
from pathlib import Path

PROVIDER, CONSUMER, IDLER = (f"com.example.bench-{role}" for role in ("provider", "consumer", "idler"))


def output(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def last_json(*command, **options):
    return json.loads(output(*command, **options).splitlines()[-1])


def rerun_inside(build, *arguments, wrapper=()):
    """Runs this script again beside a private broker, and returns the JSON that it prints."""
    return last_json(*wrapper, build / "appkinetics", "run", "--", sys.executable, sys.argv[0], "--inside", build, *arguments)


class Home:
    """The private broker's home, with three activated apps."""

    def __init__(self, build):
        self.folder = Path(os.environ["APPKINETICS_HOME"])
        self.program = build / "bench-probe"
        askpass = self.folder / "askpass"
        askpass.write_text("#!/bin/sh\necho benchmark password\n")
        askpass.chmod(0o700)
        os.environ["APPKINETICS_ASKPASS"] = str(askpass)
        for app in (PROVIDER, CONSUMER, IDLER):
            services = ["--provides", "com.example.bench"] if app == PROVIDER else []
            output("appkinetics", "app", "register", "--bundle-id", app, "--exec", self.program, *services)
            key = output("appkinetics", "access-key", "issue", app, "--user", "bench@example.com")
            output("appkinetics", "activate", "--as", app, "--user", "bench@example.com", input=key)
        self.broker = self.status()["pid"]

    def status(self):
        return last_json("appkinetics", "status", "--json")

    def command(self, *arguments, app=CONSUMER):
        return ["env", f"APPKINETICS_APP={app}", str(self.program), *map(str, arguments)]

    def probe(self, *arguments):
        return last_json(*self.command(*arguments))


def kernel_figure(status_file, field):
    """A number from a status file under /proc."""
    return next(int(line.split()[1]) for line in Path(status_file).read_text().splitlines() if line.startswith(field + ":"))
