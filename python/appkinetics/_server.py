"""Runs blocking handlers, on the program's own threads."""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias, cast

from ._errors import Error, LimitExceeded
from ._native import FIRST_WAIT, NativeApp, result
from ._requests import BaseRequest, Handlers, Result

_LONGEST_WAIT: int = (1 << 31) - 1
# Each takes a thread, until its handler returns.
_MOST_STREAMS: int = 256
_MOST_STREAMS_PER_CALLER: int = 64


class Request(BaseRequest):
    """What another app has asked of this one."""

    def send_item(self, item: Result) -> None:
        """Sends a stream's next item, as `yield` does. It waits while the reader is behind."""
        result(self._start_item(item))

    def wait_until_cancelled(self, timeout: float = math.inf) -> bool:
        """Use it in place of `time.sleep`. It returns True as soon as the caller has gone, and False at the timeout."""
        deadline = time.monotonic() + timeout
        longest = FIRST_WAIT
        while (remaining := deadline - time.monotonic()) > 0:
            if self._core.is_cancelled(math.ceil(min(remaining * 1000, longest))):
                return True
            longest = _LONGEST_WAIT
        return self.is_cancelled


Handler: TypeAlias = Callable[[Request], Result | Iterator[Result]]


@dataclass(frozen=True, slots=True)
class Entry:
    handler: Handler
    streams: bool
    """The provider says which handlers get threads. A caller must not be able to have another run concurrently."""


class Server:
    def __init__(self, app: NativeApp) -> None:
        self.handlers: Handlers[Entry] = Handlers()
        self._app: NativeApp = app
        # The threads that take requests, and those that are in a handler.
        self._taking: set[int] = set()
        self._answering: set[int] = set()
        # The sender of each stream that has a thread.
        self._streaming: list[str] = []

    @property
    def is_running(self) -> bool:
        return bool(self._taking)

    @property
    def is_in_handler(self) -> bool:
        return threading.get_ident() in self._answering

    def announce(self) -> None:
        for task in self.handlers.announce(self._app):
            result(task)

    def start_threads(self, count: int) -> None:
        for _ in range(count):
            thread = threading.Thread(target=self.run_quietly, name="appkinetics-handler", daemon=True)
            thread.start()
            self._taking.add(cast(int, thread.ident))

    def run(self) -> None:
        """Takes requests until the app is closed. It raises if the app has lost its authorization."""
        self._taking.add(threading.get_ident())
        try:
            timeout = FIRST_WAIT
            while True:
                timeout = FIRST_WAIT if self._take_one(timeout) else -1
        except Error as error:
            if error.name != "cancelled":
                raise
        finally:
            self._taking.discard(threading.get_ident())

    def run_quietly(self) -> None:
        """For a thread that has nobody to tell why the app has ended."""
        with suppress(Error):
            self.run()

    def _take_one(self, timeout: int) -> bool:
        taken = self._app.core.next_request(timeout)
        if taken is None:
            return False
        request = Request(self._app, taken)
        try:
            entry = self.handlers.find(request)
            if entry.streams and request.is_stream:
                self._start_stream(entry.handler, request)
            else:
                self._answer(entry.handler, request)
        except Exception as error:
            request._fail(error)
        return True

    def _start_stream(self, handler: Handler, request: Request) -> None:
        """A stream may never end, and must hold up no call."""
        sender = request.sender
        if len(self._streaming) >= _MOST_STREAMS or self._streaming.count(sender) >= _MOST_STREAMS_PER_CALLER:
            raise LimitExceeded("The provider has too many streams open. Close some, and try again.")

        def run() -> None:
            try:
                self._answer(handler, request)
            finally:
                self._streaming.remove(sender)

        self._streaming.append(sender)
        try:
            threading.Thread(target=run, name="appkinetics-stream", daemon=True).start()
        except RuntimeError:
            self._streaming.remove(sender)
            raise

    def _answer(self, handler: Handler, request: Request) -> None:
        self._answering.add(threading.get_ident())
        try:
            outcome = handler(request)
            request._reply(_send_items(outcome, request) if isinstance(outcome, Iterator) else outcome)
        except BaseException as error:
            request._fail(error)
            if not isinstance(error, Exception):
                raise
        finally:
            self._answering.discard(threading.get_ident())


def _send_items(items: Iterator[Result], request: Request) -> Result:
    """Returns what a generator returns."""
    try:
        while True:
            request.send_item(next(items))
    except StopIteration as end:
        return cast(Result, end.value)
    finally:
        if isinstance(items, Generator):
            items.close()
