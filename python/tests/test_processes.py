"""Ctrl-C, fork and exit, each in a process of its own."""

import queue
import signal
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager

import pytest
from conftest import PROVIDER, SERVICE

import appkinetics

SCRIPT = "com.example.script"


@pytest.fixture
def running(appkinetics_broker):
    appkinetics_broker.register(SCRIPT, provides=[SERVICE])

    @contextmanager
    def run(code):
        start = (
            f"import appkinetics, asyncio, os, select, signal\nSELF, PROVIDER, SERVICE = {SCRIPT, PROVIDER, SERVICE}\n"
        )
        words = [sys.executable, "-X", "dev", "-c", start + textwrap.dedent(code)]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    return run


def assert_interrupted(process):
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.splitlines()[-1]) == (-signal.SIGINT, "KeyboardInterrupt")
    assert "Exception ignored" not in errors


@pytest.mark.parametrize(
    "code",
    [
        """
        with appkinetics.authorize(SELF) as app:
            app.call(PROVIDER, SERVICE, "hang", timeout=None)
        """,
        """
        with appkinetics.authorize(SELF) as app:
            list(app.stream(PROVIDER, SERVICE, "hang"))
        """,
        """
        async def main():
            async with appkinetics.aio.authorize(SELF) as app:
                await app.call(PROVIDER, SERVICE, "hang", timeout=None)
        asyncio.run(main())
        """,
    ],
    ids=["call", "stream", "asyncio"],
)
def test_ctrl_c_ends_a_wait_and_cancels_the_handler(provider, running, code):
    steps = queue.Queue()

    @provider.provide(SERVICE)
    def hang(request):
        steps.put("started")
        steps.put(request.wait_until_cancelled(60))

    provider.start_serving()
    with running(code) as process:
        assert steps.get(timeout=60) == "started"
        assert_interrupted(process)
    assert steps.get(timeout=60) is True


@pytest.mark.parametrize("is_busy", [False, True])
def test_ctrl_c_ends_serving_and_the_caller_learns_of_it(consumer, running, is_busy):
    code = """
        with appkinetics.authorize(SELF) as app:
            app.provide(SERVICE, "ping")(lambda request: "pong")
            app.provide(SERVICE, "hang")(lambda request: print("busy", flush=True) or request.wait_until_cancelled())
            app.start_serving(threads=0)
            print("ready", flush=True)
            app.serve()
        """
    with running(code) as process:
        assert process.stdout.readline() == "ready\n"
        assert consumer.call(SCRIPT, SERVICE, "ping").params == "pong"
        if not is_busy:
            assert_interrupted(process)
            return
        interrupter = threading.Thread(target=lambda: process.stdout.readline() and process.send_signal(signal.SIGINT))
        interrupter.start()
        with pytest.raises(appkinetics.Error, match="KeyboardInterrupt"):
            consumer.call(SCRIPT, SERVICE, "hang")
        interrupter.join()
        assert process.wait(60) == -signal.SIGINT


def test_harmless_signal_runs_its_handler_and_the_call_goes_on(provider, running):
    started = threading.Event()
    released = threading.Event()
    provider.provide(SERVICE)(lambda request: started.set() or released.wait(60))
    provider.start_serving()
    code = """
        signal.signal(signal.SIGUSR1, lambda *_: print("signal", flush=True))
        print(appkinetics.authorize(SELF).call(PROVIDER, SERVICE, "wait").params)
        """
    with running(code) as process:
        assert started.wait(60)
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "signal\n"
        released.set()
        assert process.communicate(timeout=60) == ("True\n", "")


def test_child_of_a_fork_gets_an_error_and_leaves_the_parent_alone(running):
    code = """
        with appkinetics.authorize(SELF) as app:
            app.files.write("a", "b")
            file = app.files.attachment("a")
            if os.fork() == 0:
                try:
                    file.read()
                except appkinetics.Error as error:
                    print("fork" in str(error), flush=True)
                raise SystemExit
            print(os.wait()[1], file.read())
        """
    with running(code) as process:
        assert process.communicate(timeout=60) == ("True\n0 b'b'\n", "")


def test_child_of_a_fork_does_not_hide_its_parents_exit(consumer, running):
    code = """
        def leave(request):
            if os.fork() == 0:
                # It stays until the test closes its output.
                waiting = select.poll()
                waiting.register(1, 0)
                waiting.poll()
            os._exit(0)

        app = appkinetics.authorize(SELF)
        app.provide(SERVICE)(leave)
        app.start_serving(threads=0)
        print("ready", flush=True)
        app.serve()
        """
    with running(code) as process:
        assert process.stdout.readline() == "ready\n"
        with pytest.raises(appkinetics.Error) as caught:
            consumer.call(SCRIPT, SERVICE, "leave")
    assert caught.value.name == "providerExited"


def test_objects_in_a_cycle_are_freed_in_any_order_at_exit(running):
    code = """
        def holds_the_globals(): pass
        app = appkinetics.authorize(SELF)
        app.files.write("a", "b")
        things = [app.files.database("c"), app.files.attachment("a"), app.subscribe("d.e"), app.files.open("a")]
        """
    with running(code) as process:
        assert process.communicate(timeout=60) == ("", "")
        assert process.returncode == 0
