"""A private broker for tests. With pytest, the fixture `appkinetics_broker` gives one."""

import json
import os
import select
import signal
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Self

from ._app import App, authorize
from ._errors import Error
from ._values import Value, as_dict, expect


class Broker:
    """A development home in a temporary folder, whose apps need no access key or password.

    Sockets, keys and containers are the real ones. It needs the `appkinetics` command on the PATH.
    """

    def __init__(self) -> None:
        self._cleanup: ExitStack = ExitStack()
        # `run` ends all that was launched, and removes the home, when this process closes the pipe or dies.
        keeper = self._start("appkinetics", "run", "--dev", "--", "sh", "-c", 'echo "$APPKINETICS_HOME" && exec cat')
        self.home: str = self._first_line(keeper)
        """The broker's folder, for APPKINETICS_HOME."""
        self._replacement: subprocess.Popen[bytes] | None = None
        self._cleanup.callback(self._stop_replacement)

    def command(self, *arguments: str) -> Value:
        """Runs an `appkinetics` command on this home, and returns its JSON."""
        words = ["appkinetics", "--json", *arguments]
        ending = subprocess.run(words, env=self._environment(), stdin=subprocess.DEVNULL, capture_output=True)
        if ending.returncode != 0:
            raise Error(ending.stderr.decode(errors="replace").strip())
        result: Value = json.loads(ending.stdout or "null")
        return result

    def register(self, bundle_id: str, *, provides: Sequence[str] = ()) -> None:
        """Lets this process authorize as an app. Each service is SERVICE or SERVICE@VERSION."""
        services = [f"--provides={service}" for service in provides]
        interpreter = Path("/proc/self/exe").resolve()
        self.command("app", "register", f"--bundle-id={bundle_id}", f"--exec={interpreter}", *services)

    def app(self, bundle_id: str, *, provides: Sequence[str] = ()) -> App:
        """Registers and authorizes an app, which is closed with the broker."""
        self.register(bundle_id, provides=provides)
        app = authorize(bundle_id, home=self.home)
        self._cleanup.callback(app.close, 0)
        return app

    def restart(self) -> None:
        """Kills the broker, and starts another. Apps and their calls carry on."""
        old = os.pidfd_open(expect(as_dict(self.command("status"))["pid"], int))
        try:
            signal.pidfd_send_signal(old, signal.SIGKILL)
            ending = select.poll()
            ending.register(old)
            ending.poll()
        finally:
            os.close(old)
        self._stop_replacement()
        words = ["appkineticsd", "--dev", "--exit-with-parent"]
        self._replacement = subprocess.Popen(
            words, env=self._environment(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )
        self._first_line(self._replacement)

    def close(self) -> None:
        """Closes the apps, stops the broker, and removes its folder."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def _environment(self) -> dict[str, str]:
        return os.environ | {"APPKINETICS_HOME": self.home}

    def _start(self, *words: str) -> subprocess.Popen[bytes]:
        try:
            process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        except FileNotFoundError as error:
            raise Error("The appkinetics command is not on the PATH. Install AppKinetics itself too.") from error
        return self._cleanup.enter_context(process)

    def _first_line(self, process: subprocess.Popen[bytes]) -> str:
        line = process.stdout.readline() if process.stdout else b""
        if not line:
            self.close()
            raise Error("The private broker did not start. To see why, run: appkinetics run --dev -- true")
        return os.fsdecode(line.removesuffix(b"\n"))

    def _stop_replacement(self) -> None:
        if self._replacement is not None:
            with self._replacement as process:
                process.terminate()
            self._replacement = None
