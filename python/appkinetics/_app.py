"""An authorized app, with blocking methods."""

import inspect
from collections.abc import Callable
from functools import partial
from types import TracebackType
from typing import Self, TypeVar, Unpack

from ._files import Files
from ._messages import Dropped, Event, Reply, TopicEvent, read_event, read_reply, read_topic_event, take_reply
from ._native import Handle, NativeApp, OnProgress, finish, result
from ._orders import (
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
from ._server import Entry, Handler, Server
from ._streams import Stream
from ._values import Params, Value, as_dict, expect

H = TypeVar("H", bound=Handler)


def authorize(bundle_id: str | None = None, **options: Unpack[Authorization]) -> "App":
    """Opens the app's container and connects to the broker, activating and asking for the password as needed.

    Without an ID, it is the app that this program is registered as.
    """
    native = NativeApp()
    result(start_authorizing(native, bundle_id, options))
    return App(native, native.run("info"))


class App:
    """An app's open container and its connection to the broker, which lasts through restarts. Threads may share it."""

    def __init__(self, native: NativeApp, info: Value) -> None:
        self.bundle_id: str = expect(as_dict(info)["bundleID"], str)
        self.user: str = expect(as_dict(info)["user"], str)
        """The email address that the app was activated for."""
        self.files: Files = Files(native)
        self._native: NativeApp = native
        self._server: Server = Server(native)

    def call(
        self,
        to: str,
        service: str,
        method: str,
        params: Params = None,
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[Options],
    ) -> Reply:
        """Sends a request and waits for its reply, launching the provider if need be. Ctrl-C cancels its handler."""
        task = start_call(self._native, to, service, method, params, options, on_progress, will_wait=True)
        return take_reply(self._native, finish(task, on_progress))

    def send(self, to: str, service: str, method: str, params: Params = None, **options: Unpack[Options]) -> None:
        """Sends a request, and returns once the provider has it."""
        result(start_request(self._native, "send", to, service, method, params, options))

    def stream(
        self,
        to: str,
        service: str,
        method: str,
        params: Params = None,
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[Options],
    ) -> Stream[Reply]:
        """Asks for a stream of items. An error comes after the items before it."""
        task = start_request(self._native, "stream", to, service, method, params, options, on_progress)
        return Stream(Handle(self._native, result(task)), partial(read_reply, self._native), on_progress)

    def publish(self, topic: str, params: Params = None) -> Publication:
        """Tells every subscriber of a topic, and launches those that are registered for it."""
        return read_publication(self.run("publish", topic=topic, params=params))

    def subscribe(self, topic: str, *, sender: str | None = None) -> Stream[TopicEvent | Dropped]:
        """Every event that is published after this has returned arrives, or is counted as dropped."""
        opened = self._native.run("subscribe", {"topic": topic, "from": sender})
        return Stream(Handle(self._native, opened), read_topic_event)

    def events(self) -> Stream[Event]:
        """The app's present standing, and then each change."""
        return Stream(Handle(self._native, self.run("watch")), read_event)

    def providers(self, service: str | None = None, version: str | None = None) -> list[Provider]:
        """The apps that provide a service, the user's default first."""
        return read_providers(self.run("providers", service=service, version=version))

    def run(self, operation: str, /, **arguments: Params) -> Value:
        """Runs any operation of the worker protocol, such as "reauthenticate" or "open"."""
        return self._native.run(operation, arguments)

    def provide(
        self, service: str, method: str | None = None, *, version: str = FIRST_VERSION, streams: bool = False
    ) -> Callable[[H], H]:
        """A decorator for the handler of a method or, without one, of all the service's other methods.

        A handler returns its reply or raises a ServiceError. A generator answers streams, each on a thread of
        its own, and so does a handler that is declared with `streams`.
        """

        def add(handler: H) -> H:
            if inspect.iscoroutinefunction(handler) or inspect.isasyncgenfunction(handler):
                raise TypeError("An async handler needs an app from appkinetics.aio.authorize.")
            self._server.handlers.add(
                service, version, method, Entry(handler, streams or inspect.isgeneratorfunction(handler))
            )
            return handler

        return add

    def serve(self, threads: int = 1) -> None:
        """Answers requests until the app is closed: on this thread, in their order, unless `threads` is more.

        It raises if the app loses its authorization.
        """
        self.start_serving(threads - 1)
        self._server.run()

    def start_serving(self, threads: int = 1) -> None:
        """The same on threads of its own. When this returns, other apps can call."""
        self._server.announce()
        self._server.start_threads(threads)

    def close(self, grace_period: float = 5) -> None:
        """Stops taking requests, answers those that it has, and disconnects. In a handler, it only begins to."""
        closing = self._native.start("close", {"gracePeriod": grace_period})
        if self._server.is_in_handler or self._native.is_inherited:
            return
        if not self._server.is_running and self._server.handlers.has_announced:
            self._server.run_quietly()
        result(closing)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # After Ctrl-C, nobody wants to wait long for a stream that never ends.
        self.close(5 if error is None else 1)
