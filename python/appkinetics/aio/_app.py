"""An authorized app, for asyncio."""

import asyncio
from collections.abc import Callable
from functools import partial
from types import TracebackType
from typing import Self, TypeVar, Unpack

from _appkinetics import Task

from .._messages import Dropped, Event, Reply, TopicEvent, read_event, read_reply, read_topic_event, take_reply
from .._native import Handle, NativeApp, OnProgress
from .._orders import (
    FIRST_VERSION,
    Authorization,
    Options,
    Provider,
    Publication,
    read_providers,
    read_publication,
    start_authorizing,
    start_call,
    start_request,
)
from .._streams import BaseStream
from .._values import Params, Value, as_dict, expect
from ._server import Handler, Server
from ._storage import Files
from ._waiter import Opening, Waiter

H = TypeVar("H", bound=Handler)
T = TypeVar("T")


def authorize(bundle_id: str | None = None, **options: Unpack[Authorization]) -> Opening["App"]:
    """As `appkinetics.authorize`. Await it, or use it with `async with`."""

    async def opening() -> App:
        native = NativeApp()
        waiter = Waiter(native)
        try:
            await waiter.result(start_authorizing(native, bundle_id, options))
            return App(waiter, await waiter.result(native.start("info")))
        except BaseException:
            waiter.end(None)
            raise

    return Opening(opening())


class Stream(BaseStream[T]):
    """An asynchronous iterator, and a context manager that closes it. A wait that is cancelled loses nothing."""

    def __init__(
        self, waiter: Waiter, opened: Value, convert: Callable[[Value], T], on_progress: OnProgress | None = None
    ) -> None:
        super().__init__(Handle(waiter.app, opened), convert, on_progress)
        self._waiter: Waiter = waiter
        self._reading: asyncio.Lock = asyncio.Lock()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        async with self._reading:
            while (fetch := self._next_fetch()) is not None:
                await self._waiter.wait(fetch, self._on_progress)
                self._accept(fetch)
            if not self._items:
                raise StopAsyncIteration
            return self._items.popleft()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()


class App:
    """The methods of `appkinetics.App`, to await. Cancelling a call cancels the provider's handler."""

    def __init__(self, waiter: Waiter, info: Value) -> None:
        self.bundle_id: str = expect(as_dict(info)["bundleID"], str)
        self.user: str = expect(as_dict(info)["user"], str)
        self.files: Files = Files(waiter)
        self._native: NativeApp = waiter.app
        self._waiter: Waiter = waiter
        self._server: Server = Server(waiter)

    async def call(
        self,
        to: str,
        service: str,
        method: str,
        params: Params = None,
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[Options],
    ) -> Reply:
        """Sends a request and waits for its reply, launching the provider if need be."""
        task = start_call(self._native, to, service, method, params, options, on_progress, will_wait=False)
        return take_reply(self._native, await self._waiter.finish(task, on_progress))

    async def send(self, to: str, service: str, method: str, params: Params = None, **options: Unpack[Options]) -> None:
        """Sends a request, and returns once the provider has it."""
        await self._waiter.result(start_request(self._native, "send", to, service, method, params, options))

    def stream(
        self,
        to: str,
        service: str,
        method: str,
        params: Params = None,
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[Options],
    ) -> Opening[Stream[Reply]]:
        """Asks for a stream of items. An error comes after the items before it."""
        task = start_request(self._native, "stream", to, service, method, params, options, on_progress)
        return Opening(self._open(task, partial(read_reply, self._native), on_progress))

    async def publish(self, topic: str, params: Params = None) -> Publication:
        """Tells every subscriber of a topic, and launches those that are registered for it."""
        return read_publication(await self.run("publish", topic=topic, params=params))

    def subscribe(self, topic: str, *, sender: str | None = None) -> Opening[Stream[TopicEvent | Dropped]]:
        """Every event that is published once this has been awaited arrives, or is counted as dropped."""
        return Opening(self._open(self._native.start("subscribe", {"topic": topic, "from": sender}), read_topic_event))

    def events(self) -> Opening[Stream[Event]]:
        """The app's present standing, and then each change."""
        return Opening(self._open(self._native.start("watch"), read_event))

    async def providers(self, service: str | None = None, version: str | None = None) -> list[Provider]:
        """The apps that provide a service, the user's default first."""
        return read_providers(await self.run("providers", service=service, version=version))

    async def run(self, operation: str, /, **arguments: Params) -> Value:
        """Runs any operation of the worker protocol, such as "reauthenticate" or "open"."""
        return await self._waiter.result(self._native.start(operation, arguments))

    def provide(self, service: str, method: str | None = None, *, version: str = FIRST_VERSION) -> Callable[[H], H]:
        """A decorator for the handler of a method or, without one, of all the service's other methods.

        Handlers start in the order of their requests, run concurrently, and are cancelled when the caller goes.
        """

        def add(handler: H) -> H:
            self._server.handlers.add(service, version, method, handler)
            return handler

        return add

    async def serve(self) -> None:
        """Answers requests until the app is closed. It raises if the app loses its authorization."""
        await self.start_serving()
        await self._waiter.ended.wait()
        if self._waiter.end_reason is not None:
            raise self._waiter.end_reason

    async def start_serving(self) -> None:
        """The same in the background. When this returns, other apps can call."""
        await self._server.announce()

    async def close(self, grace_period: float = 5) -> None:
        """Stops taking requests, answers those that it has, and disconnects. In a handler, it only begins to."""
        closing = self._native.start("close", {"gracePeriod": grace_period})
        if not self._server.is_in_handler and not self._native.is_inherited:
            await self._waiter.result(closing)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # After Ctrl-C, nobody wants to wait long for a stream that never ends.
        await self.close(5 if error is None else 1)

    async def _open(
        self, task: Task, convert: Callable[[Value], T], on_progress: OnProgress | None = None
    ) -> Stream[T]:
        return Stream(self._waiter, await self._waiter.result(task), convert, on_progress)
