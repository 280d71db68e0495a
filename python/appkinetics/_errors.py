"""The exceptions, and their way to and from the library."""

from collections.abc import Mapping
from typing import Literal, cast

from ._values import Params, Value, as_dict, expect

Delivery = Literal["no", "yes", "unknown"]


class Error(Exception):
    """A failure of AppKinetics, or of a service. Its text gives the cause and the fix."""

    name: str = "general"
    """Such as "timedOut", as in the manual's list of errors."""
    code: int = 1
    domain: str = "GDServicesErrorDomain"
    delivered: Delivery = "no"
    """Whether the provider got the request. After "no" it is safe to send it again."""
    _is_from_library: bool = False

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message: str = str(message)

    def __str__(self) -> str:
        return self.message


class ServiceError(Error):
    """An error that a service defines. A handler raises it, and the caller catches it."""

    name: str = "serviceError"

    def __init__(
        self, code: int, message: str, user_info: Mapping[str, Params] | None = None, domain: str = ""
    ) -> None:
        """An empty domain stands for the service's ID."""
        super().__init__(message)
        self.args = (code, message)
        self.code = code
        self.domain = domain
        self.user_info: Mapping[str, Params] = user_info or {}


class MethodNotFound(Error):
    """The service has no such method. A handler may raise it."""

    name: str = "methodNotFound"
    code: int = 6


class InvalidParams(Error):
    """The parameters or attachments do not fit the method. A handler may raise it."""

    name: str = "invalidParams"
    code: int = 8


class TimedOut(Error, TimeoutError):
    """The deadline has passed."""

    name: str = "timedOut"
    code: int = 100


class FileNotFound(Error, FileNotFoundError):
    """The file or folder does not exist."""

    name: str = "fileNotFound"
    code: int = 300


class LimitExceeded(Error):
    """Something is past one of the documented limits. A handler may raise it."""

    name: str = "limitExceeded"
    code: int = 104


_CLASSES: dict[str, type[Error]] = {
    kind.name: kind for kind in (MethodNotFound, InvalidParams, TimedOut, FileNotFound, LimitExceeded)
}


def described_error(code: int, message: str, data: Value) -> Error:
    fields = as_dict(data)
    name = expect(fields["name"], str)
    if name == ServiceError.name:
        error: Error = ServiceError(code, message, as_dict(fields["userInfo"]))
    else:
        error = _CLASSES.get(name, Error)(message)
    error._is_from_library = True
    error.name = name
    error.code = code
    error.domain = expect(fields["domain"], str)
    error.delivered = cast(Delivery, fields["delivered"])
    return error


def data_of(error: Error) -> Params:
    """What `ak_request_fail` needs to pass the error on as it is."""
    user_info = error.user_info if isinstance(error, ServiceError) else None
    return {"name": error.name, "domain": error.domain, "userInfo": user_info}
