/// The code that is the same for every definition. Each module has its own copy of the parts that it needs, so that
/// generated code depends on nothing but the package's public names.
///
/// A capitalized name that is used here must also be among `PythonNames.reservedClasses`.
enum PythonSupport {
    static let imports: String = """
        import dataclasses
        import enum
        from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
        from typing import ClassVar, Generic, Literal, Protocol, Self, TypedDict, TypeVar, Unpack

        import appkinetics
        from appkinetics import Value
        """

    static let errors: String = #"""
        class DeclaredError(appkinetics.ServiceError):
            """An error that the definition lists for a method. Its message is its description, by default."""

            description: ClassVar[str]

            def __init__(
                self, message: str | None = None, user_info: Mapping[str, appkinetics.Params] | None = None
            ) -> None:
                super().__init__(self.code, self.description if message is None else message, user_info, SERVICE_ID)
                self.args = (self.message,)


        def _typed(error: appkinetics.ServiceError, errors: Sequence[type[DeclaredError]]) -> appkinetics.ServiceError:
            for kind in errors:
                if error.domain == SERVICE_ID and error.code == kind.code:
                    typed = kind(error.message, error.user_info)
                    typed.delivered = error.delivered
                    return typed
            return error
        """#

    static let calls: String = #"""
        _Files = Sequence[appkinetics.Attachable]
        _OnProgress = Callable[[appkinetics.Progress], object]


        class Options(TypedDict, total=False):
            """The options of a client's methods. They mean what they do in `appkinetics.Options`."""

            timeout: float | None
            foreground: Literal["sender", "receiver"]
            activation_token: str


        @dataclasses.dataclass(frozen=True)
        class Reply(Generic[_T]):
            """What a provider has answered."""

            _result: _T | Absent
            attachments: Sequence[appkinetics.Attachment] = ()

            @property
            def result(self) -> _T:
                """It raises a Mismatch for a null reply, unless its type can hold None."""
                if isinstance(self._result, Absent):
                    raise Mismatch("is missing from the reply")
                return self._result

            @property
            def result_if_any(self) -> _T | None:
                """None for a null reply, which a provider may give to any call."""
                return None if isinstance(self._result, Absent) else self._result


        @dataclasses.dataclass(frozen=True)
        class Answer(Generic[_T]):
            """What a provider returns where it has more to say than a result, or no result."""

            result: _T | None = None
            attachments: Sequence[appkinetics.Attachable] = ()
            foreground: Literal["sender", "receiver"] | None = None


        class _Method(Generic[_P, _R]):
            def __init__(
                self, name: str, params: _Coding[_P], result: _Coding[_R], errors: Sequence[type[DeclaredError]] = ()
            ) -> None:
                self.name = name
                self.params = params
                self.result = result
                self.errors = errors

            def send(self, app: appkinetics.App, to: str, params: _P, files: _Files, options: Options) -> None:
                app.send(*self.request(to, params), **self.options(files, options))

            async def send_async(
                self, app: appkinetics.aio.App, to: str, params: _P, files: _Files, options: Options
            ) -> None:
                await app.send(*self.request(to, params), **self.options(files, options))

            def call(
                self, app: appkinetics.App, to: str, params: _P, files: _Files, on_progress: _OnProgress | None,
                options: Options,
            ) -> Reply[_R]:
                try:
                    reply = app.call(*self.request(to, params), on_progress=on_progress, **self.options(files, options))
                except appkinetics.ServiceError as error:
                    raise _typed(error, self.errors) from None
                return self.read_reply(reply)

            async def call_async(
                self, app: appkinetics.aio.App, to: str, params: _P, files: _Files, on_progress: _OnProgress | None,
                options: Options,
            ) -> Reply[_R]:
                request = self.request(to, params)
                try:
                    reply = await app.call(*request, on_progress=on_progress, **self.options(files, options))
                except appkinetics.ServiceError as error:
                    raise _typed(error, self.errors) from None
                return self.read_reply(reply)

            def provide(
                self, app: appkinetics.App, handler: Callable[[_P, appkinetics.Request], _R | Answer[_R]],
                streams: bool = False,
            ) -> None:
                @app.provide(SERVICE_ID, self.name, version=SERVICE_VERSION, streams=streams)
                def answer(request: appkinetics.Request) -> Value | appkinetics.Answer:
                    return self.write_reply(handler(self.read_params(request.params), request))

            def provide_async(
                self, app: appkinetics.aio.App,
                handler: Callable[[_P, appkinetics.aio.Request], Awaitable[_R | Answer[_R]]],
            ) -> None:
                @app.provide(SERVICE_ID, self.name, version=SERVICE_VERSION)
                async def answer(request: appkinetics.aio.Request) -> Value | appkinetics.Answer:
                    return self.write_reply(await handler(self.read_params(request.params), request))

            def request(self, to: str, params: _P) -> tuple[str, str, str, Value]:
                return to, SERVICE_ID, self.name, self.params.encode(params)

            def options(self, files: _Files, options: Options) -> appkinetics.Options:
                return appkinetics.Options(version=SERVICE_VERSION, attachments=files, **options)

            def read_params(self, params: Value) -> _P:
                try:
                    return self.params.message(params)
                except Mismatch as mismatch:
                    raise appkinetics.InvalidParams(f"The request does not fit {self.name}. {mismatch}") from None

            def read_reply(self, reply: appkinetics.Reply) -> Reply[_R]:
                try:
                    return Reply(self.result.decode(reply.params), reply.attachments)
                except Mismatch:
                    if reply.params is not None:
                        raise
                return Reply(ABSENT, reply.attachments)

            def write_reply(self, answer: _R | Answer[_R] | None) -> Value | appkinetics.Answer:
                if isinstance(answer, Answer):
                    result = self.result.nullable().encode(answer.result)
                    return appkinetics.Answer(result, answer.attachments, answer.foreground)
                return None if answer is None else self.result.encode(answer)
        """#
}
