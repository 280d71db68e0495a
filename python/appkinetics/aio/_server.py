"""Runs each request's handler in a task of asyncio's."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import TypeAlias

import _appkinetics

from .._requests import BaseRequest, Handlers, Result
from ._waiter import Waiter


class Request(BaseRequest):
    """What another app has asked of this one."""

    def __init__(self, waiter: Waiter, core: _appkinetics.Request) -> None:
        super().__init__(waiter.app, core)
        self._waiter: Waiter = waiter

    async def send_item(self, item: Result) -> None:
        """Sends a stream's next item, as `yield` does. It waits while the reader is behind."""
        await self._waiter.result(self._start_item(item))


Handler: TypeAlias = Callable[[Request], Awaitable[Result] | AsyncIterator[Result]]


class Server:
    def __init__(self, waiter: Waiter) -> None:
        self.handlers: Handlers[Handler] = Handlers()
        self._waiter: Waiter = waiter
        # The loop keeps only weak references to tasks.
        self._running: set[asyncio.Task[None]] = set()
        waiter.on_request = self._start

    @property
    def is_in_handler(self) -> bool:
        return asyncio.current_task() in self._running

    async def announce(self) -> None:
        for task in self.handlers.announce(self._waiter.app):
            await self._waiter.result(task)

    def _start(self, core: _appkinetics.Request) -> None:
        task = asyncio.create_task(self._answer(Request(self._waiter, core)))
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def _answer(self, request: Request) -> None:
        task = asyncio.current_task()
        assert task is not None
        try:
            with self._waiter.watching(task.cancel) as tag:
                request._core.watch(tag)
                request._reply(await self._run(request))
        except BaseException as error:
            request._fail(error)
            if not isinstance(error, Exception):
                raise

    async def _run(self, request: Request) -> Result:
        work = self.handlers.find(request)(request)
        if inspect.isawaitable(work):
            return await work
        if not isinstance(work, AsyncGenerator):
            raise TypeError("A handler of appkinetics.aio must be an async def.")
        async with aclosing(work) as items:
            async for item in items:
                await request.send_item(item)
        return None
