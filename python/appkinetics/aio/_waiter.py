"""Lets asyncio's loop wait for the library, through its one descriptor."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from types import TracebackType
from typing import Generic, TypeVar

import _appkinetics
from _appkinetics import Task

from .._errors import Error
from .._native import NativeApp, OnProgress, is_done
from .._values import Value

C = TypeVar("C", bound=AbstractAsyncContextManager[object, None])


class Waiter:
    def __init__(self, app: NativeApp) -> None:
        self.app: NativeApp = app
        self.on_request: Callable[[_appkinetics.Request], None] | None = None
        self.ended: asyncio.Event = asyncio.Event()
        self.end_reason: Error | None = None
        self._loop: asyncio.AbstractEventLoop = asyncio.get_running_loop()
        self._tags: Iterator[int] = itertools.count(1)
        self._watchers: dict[int, Callable[[], object]] = {}
        self._is_reading: bool = False
        self._descriptor: int = app.core.descriptor()

    async def wait(self, task: Task, on_progress: OnProgress | None = None) -> None:
        """If it is cancelled, the operation goes on."""
        changed = asyncio.Event()
        with self.watching(changed.set) as tag:
            task.watch(tag)
            while not is_done(task, 0, on_progress):
                await changed.wait()
                changed.clear()

    async def finish(self, task: Task, on_progress: OnProgress | None = None) -> Task:
        """Returns the task once it has ended. If it is cancelled, so is the operation."""
        try:
            await self.wait(task, on_progress)
        except BaseException:
            task.cancel()
            raise
        return task

    async def result(self, task: Task) -> Value:
        return (await self.finish(task)).take_result()

    @contextmanager
    def watching(self, action: Callable[[], object]) -> Iterator[int]:
        """Gives a tag for which `action` runs."""
        if asyncio.get_running_loop() is not self._loop:
            raise RuntimeError("An app belongs to the event loop that authorized it.")
        tag = next(self._tags)
        self._watchers[tag] = action
        if not self._is_reading:
            self._is_reading = True
            self._loop.add_reader(self._descriptor, self._read)
        try:
            yield tag
        finally:
            del self._watchers[tag]
            self._rest()

    def end(self, reason: Error | None) -> None:
        self.end_reason = self.end_reason or reason
        self.ended.set()
        self._rest()

    def _rest(self) -> None:
        """The loop holds the app for as long as it reads its descriptor."""
        if self.ended.is_set() and self._is_reading and not self._watchers:
            self._is_reading = False
            self._loop.remove_reader(self._descriptor)

    def _read(self) -> None:
        while tag := self.app.core.next_change():
            if action := self._watchers.get(tag):
                action()
        try:
            while (request := self.app.core.next_request(0)) and self.on_request:
                self.on_request(request)
        except Error as error:
            self.end(None if error.name == "cancelled" else error)


class Opening(Generic[C]):
    """Something that is either awaited, or entered with `async with` and then closed at the end of the block."""

    def __init__(self, opening: Coroutine[object, object, C]) -> None:
        self._opening: Awaitable[C] = opening

    def __await__(self) -> Generator[object, None, C]:
        return self._opening.__await__()

    async def __aenter__(self) -> C:
        self._opened: C = await self._opening
        await self._opened.__aenter__()
        return self._opened

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self._opened.__aexit__(kind, error, trace)
