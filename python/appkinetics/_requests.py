"""Requests, and the handlers that answer them."""

import logging
from typing import Generic, TypeAlias, TypeVar

import _appkinetics

from ._errors import Error, MethodNotFound, data_of
from ._messages import Answer, Attachment, Reply, describe_attachments
from ._native import NativeApp
from ._values import Params, Value, as_list, c_message, optional_text

Result: TypeAlias = Params | Answer | Reply
"""What a handler returns or yields. None is an empty reply to a call, and no reply to a send."""

H = TypeVar("H")

_log: logging.Logger = logging.getLogger("appkinetics")


class BaseRequest:
    """What another app has asked of this one."""

    service: str
    version: str
    method: str
    params: Value

    def __init__(self, app: NativeApp, core: _appkinetics.Request) -> None:
        self._app: NativeApp = app
        self._core: _appkinetics.Request = core
        self.service, self.version, self.method, self.params = core.read()

    @property
    def sender(self) -> str:
        """The calling app's bundle ID, which has been proved."""
        return self._core.sender()

    @property
    def attachments(self) -> list[Attachment]:
        """They stay readable for as long as they are kept. A process holds only so many."""
        return [Attachment(self._app, entry, self._core) for entry in as_list(self._core.details()["attachments"])]

    @property
    def is_stream(self) -> bool:
        """Whether the caller has asked for items."""
        return "stream" in self._core.details()

    @property
    def expects_reply(self) -> bool:
        """False for a send."""
        return "oneWay" not in self._core.details()

    @property
    def foreground(self) -> str | None:
        """Which app the sender wants in front: "sender" or "receiver"."""
        return optional_text(self._core.details().get("foreground"))

    @property
    def is_cancelled(self) -> bool:
        """Whether the caller has gone. A handler that takes long should look now and then."""
        return self._core.is_cancelled(0)

    def report_progress(self, fraction: float, message: str = "") -> None:
        """Tells the caller how far the work has got, from 0 to 1. It never waits."""
        self._core.progress(fraction, c_message(message))

    def _start_item(self, item: Result) -> _appkinetics.Task:
        return self._core.start_item(*_content(item))

    def _reply(self, result: Result) -> None:
        self._core.reply(*_content(result))

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, Error) and not error._is_from_library:
            try:
                self._core.fail(error.code, c_message(error.message), data_of(error))
                return
            except Exception as unsendable:
                error = unsendable
        was_cancelled = isinstance(error, Error) and error.name == "cancelled"
        if isinstance(error, Exception) and not was_cancelled:
            _log.error("The handler of %r in %s failed.", self.method, self.service, exc_info=error)
        # The exception's own text may hold what the caller must not see, such as a secure file's name.
        cause = f"The provider's handler raised {type(error).__name__}."
        self._fail(Error(f"{cause} Its standard error has the details. If it was launched, see: appkinetics app logs"))


def _content(result: Result) -> tuple[Params, Params]:
    """The parameters and the options."""
    if not isinstance(result, (Answer, Reply)):
        return result, None
    foreground = result.foreground if isinstance(result, Answer) else None
    return result.params, {"attachments": describe_attachments(result.attachments), "foreground": foreground}


class Handlers(Generic[H]):
    """Which handler answers which method."""

    def __init__(self) -> None:
        self._table: dict[tuple[str, str, str | None], H] = {}
        self._announced: set[tuple[str, str]] = set()

    @property
    def has_announced(self) -> bool:
        return bool(self._announced)

    def add(self, service: str, version: str, method: str | None, handler: H) -> None:
        if (service, version, method) in self._table:
            raise ValueError(f"{method or 'The rest'} of {service} has a handler already.")
        self._table[service, version, method] = handler

    def announce(self, app: NativeApp) -> list[_appkinetics.Task]:
        """Starts to provide the services that have been added since the last time."""
        services = sorted({(service, version) for service, version, _ in self._table} - self._announced)
        self._announced.update(services)
        return [app.start("provide", {"service": service, "version": version}) for service, version in services]

    def find(self, request: BaseRequest) -> H:
        for method in request.method, None:
            if (handler := self._table.get((request.service, request.version, method))) is not None:
                return handler
        raise MethodNotFound(f'{request.service} has no method "{request.method}".')
