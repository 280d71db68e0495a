/// Streams and topics.
extension PythonSupport {
    static let streams: String = #"""
        _S = TypeVar("_S", bound="_Closable")


        class _Closable:
            def __init__(self, close: Callable[[], None]) -> None:
                self._close = close

            def close(self) -> None:
                """Stops it, which cancels a stream's handler. Dropping it does the same."""
                self._close()


        class Stream(_Closable, Generic[_T]):
            """An iterator that waits for each element, and a context manager that closes it."""

            def __init__(self, read: Callable[[], _T], close: Callable[[], None]) -> None:
                super().__init__(close)
                self._read = read

            def __iter__(self) -> Self:
                return self

            def __next__(self) -> _T:
                return self._read()

            def __enter__(self) -> Self:
                return self

            def __exit__(self, *ending: object) -> None:
                self.close()


        class AsyncStream(_Closable, Generic[_T]):
            """The same, for asyncio."""

            def __init__(self, read: Callable[[], Awaitable[_T]], close: Callable[[], None]) -> None:
                super().__init__(close)
                self._read = read

            def __aiter__(self) -> Self:
                return self

            async def __anext__(self) -> _T:
                return await self._read()


        class Opening(Generic[_S]):
            """A stream that is either awaited, or entered with `async with` and then closed at the end of the block."""

            def __init__(self, opening: Awaitable[_S]) -> None:
                self._opening = opening

            def __await__(self) -> Generator[object, None, _S]:
                return self._opening.__await__()

            async def __aenter__(self) -> _S:
                self._stream = await self._opening
                return self._stream

            async def __aexit__(self, *ending: object) -> None:
                self._stream.close()
        """#

    /// No stream refers to itself, so that one which is dropped ends at once, and not at the next garbage collection.
    static let items: String = #"""
        class ItemStream(Stream[_T], Generic[_T, _R]):
            """A method's items. An error comes after the items before it."""

            def __init__(self, source: appkinetics.Stream[appkinetics.Reply], method: _StreamMethod[_P, _R, _T]) -> None:
                def read() -> tuple[_T, Sequence[appkinetics.Attachment]]:
                    try:
                        return method.read_item(next(source))
                    except appkinetics.ServiceError as error:
                        raise _typed(error, method.errors) from None

                super().__init__(lambda: read()[0], source.close)
                self.with_attachments = Stream(read, source.close)
                """The same stream, with the files that came with each item."""
                self._source = source
                self._read_reply: Callable[[appkinetics.Reply], Reply[_R]] = method.read_reply

            @property
            def reply(self) -> Reply[_R] | None:
                """The final answer, once the items have been read."""
                return None if self._source.reply is None else self._read_reply(self._source.reply)


        class AsyncItemStream(AsyncStream[_T], Generic[_T, _R]):
            """The same, for asyncio."""

            def __init__(
                self, source: appkinetics.aio.Stream[appkinetics.Reply], method: _StreamMethod[_P, _R, _T]
            ) -> None:
                async def read() -> tuple[_T, Sequence[appkinetics.Attachment]]:
                    try:
                        return method.read_item(await anext(source))
                    except appkinetics.ServiceError as error:
                        raise _typed(error, method.errors) from None

                async def read_item() -> _T:
                    return (await read())[0]

                super().__init__(read_item, source.close)
                self.with_attachments = AsyncStream(read, source.close)
                self._source = source
                self._read_reply: Callable[[appkinetics.Reply], Reply[_R]] = method.read_reply

            @property
            def reply(self) -> Reply[_R] | None:
                return None if self._source.reply is None else self._read_reply(self._source.reply)


        @dataclasses.dataclass(frozen=True)
        class ItemWriter(Generic[_T]):
            """Takes a provider's items to the caller."""

            _request: appkinetics.Request
            _coding: _Coding[_T]

            def send(self, item: _T, attachments: Sequence[appkinetics.Attachable] = ()) -> None:
                """Waits until the caller has room for the item. It raises once the caller has gone."""
                self._request.send_item(appkinetics.Answer(self._coding.encode(item), attachments))


        @dataclasses.dataclass(frozen=True)
        class AsyncItemWriter(Generic[_T]):
            """The same, for asyncio."""

            _request: appkinetics.aio.Request
            _coding: _Coding[_T]

            async def send(self, item: _T, attachments: Sequence[appkinetics.Attachable] = ()) -> None:
                await self._request.send_item(appkinetics.Answer(self._coding.encode(item), attachments))


        class _StreamMethod(_Method[_P, _R], Generic[_P, _R, _T]):
            def __init__(
                self, name: str, params: _Coding[_P], result: _Coding[_R], items: _Coding[_T],
                errors: Sequence[type[DeclaredError]] = (),
            ) -> None:
                super().__init__(name, params, result, errors)
                self.items = items

            def stream(
                self, app: appkinetics.App, to: str, params: _P, files: _Files, on_progress: _OnProgress | None,
                options: Options,
            ) -> ItemStream[_T, _R]:
                request = self.request(to, params)
                try:
                    source = app.stream(*request, on_progress=on_progress, **self.options(files, options))
                except appkinetics.ServiceError as error:
                    raise _typed(error, self.errors) from None
                return ItemStream(source, self)

            def stream_async(
                self, app: appkinetics.aio.App, to: str, params: _P, files: _Files, on_progress: _OnProgress | None,
                options: Options,
            ) -> Opening[AsyncItemStream[_T, _R]]:
                async def opening() -> AsyncItemStream[_T, _R]:
                    request = self.request(to, params)
                    try:
                        source = await app.stream(*request, on_progress=on_progress, **self.options(files, options))
                    except appkinetics.ServiceError as error:
                        raise _typed(error, self.errors) from None
                    return AsyncItemStream(source, self)

                return Opening(opening())

            def provide_items(
                self, app: appkinetics.App,
                handler: Callable[[_P, ItemWriter[_T], appkinetics.Request], _R | Answer[_R]],
            ) -> None:
                self.provide(
                    app, lambda params, request: handler(params, ItemWriter(request, self.items), request), streams=True
                )

            def provide_items_async(
                self, app: appkinetics.aio.App,
                handler: Callable[[_P, AsyncItemWriter[_T], appkinetics.aio.Request], Awaitable[_R | Answer[_R]]],
            ) -> None:
                self.provide_async(
                    app, lambda params, request: handler(params, AsyncItemWriter(request, self.items), request)
                )

            def read_item(self, item: appkinetics.Reply) -> tuple[_T, Sequence[appkinetics.Attachment]]:
                return self.items.message(item.params), item.attachments
        """#

    static let topic: String = #"""
        @dataclasses.dataclass(frozen=True)
        class Published(Generic[_T]):
            """An event, and the bundle ID of the app that published it."""

            sender: str
            params: _T


        class Topic(Generic[_T]):
            """A topic, with the type of its events."""

            def __init__(self, name: str, coding: _Coding[_T]) -> None:
                self.name = name
                self._coding = coding

            def publish(self, app: appkinetics.App, params: _T) -> appkinetics.Publication:
                """Returns once each subscriber has the event, or has been given up on."""
                return app.publish(self.name, self._coding.encode(params))

            async def publish_async(self, app: appkinetics.aio.App, params: _T) -> appkinetics.Publication:
                return await app.publish(self.name, self._coding.encode(params))

            def subscribe(
                self, app: appkinetics.App, *, sender: str | None = None
            ) -> Stream[Published[_T] | appkinetics.Dropped]:
                """An event that does not fit counts as dropped, so that no publisher can end the subscription."""
                source = app.subscribe(self.name, sender=sender)
                return Stream(lambda: self._read(next(source)), source.close)

            def subscribe_async(
                self, app: appkinetics.aio.App, *, sender: str | None = None
            ) -> Opening[AsyncStream[Published[_T] | appkinetics.Dropped]]:
                async def opening() -> AsyncStream[Published[_T] | appkinetics.Dropped]:
                    source = await app.subscribe(self.name, sender=sender)

                    async def read() -> Published[_T] | appkinetics.Dropped:
                        return self._read(await anext(source))

                    return AsyncStream(read, source.close)

                return Opening(opening())

            def _read(self, event: appkinetics.TopicEvent | appkinetics.Dropped) -> Published[_T] | appkinetics.Dropped:
                if isinstance(event, appkinetics.Dropped):
                    return event
                try:
                    return Published(event.sender, self._coding.message(event.params))
                except Mismatch:
                    return appkinetics.Dropped(1)
        """#
}
