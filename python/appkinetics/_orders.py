"""The arguments and results that the blocking app and the asyncio one have in common."""

import io
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from _appkinetics import Task

from ._messages import Attachable, Foreground, describe_attachments
from ._native import NativeApp, OnProgress
from ._values import Params, Value, as_dict, as_list, expect

FIRST_VERSION: str = "1.0.0.0"


class Authorization(TypedDict, total=False):
    """The options of `authorize`. At most one of `background`, `helper`, and `user` with `access_key`."""

    home: str
    """The broker's folder. By default the one in APPKINETICS_HOME, else the user's own."""
    background: bool
    """Never ask for the password: use Background Authorize while the apps are locked, or fail."""
    user: str
    access_key: str
    """Activate the app with this key."""
    helper: str
    """Activate the app by Easy Activation, with this app's help."""


class Options(TypedDict, total=False):
    """The options of a call, a send or a stream."""

    version: str
    attachments: Sequence[Attachable]
    timeout: float | None
    """Seconds, or None for no deadline. The default is 30, and none for a stream."""
    foreground: Foreground
    activation_token: str


@dataclass(frozen=True, slots=True)
class Provider:
    """An app that provides a service."""

    address: str
    name: str
    services: list[tuple[str, str]]
    """Each is an ID and a version."""
    is_default: bool
    icon: str | None = None
    """The absolute path of its icon, or the icon's name in the desktop's theme."""


@dataclass(frozen=True, slots=True)
class Publication:
    """How many subscribers have an event, and how many were given up on."""

    delivered: int
    given_up: int


def start_authorizing(app: NativeApp, bundle_id: str | None, options: Authorization) -> Task:
    _refuse_unknown(options, Authorization.__optional_keys__)
    # A launched program prints to a pipe, where Python would hold its lines back, and lose them in a crash.
    if "APPKINETICS_LAUNCHED" in os.environ and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    arguments: dict[str, Params] = {
        "bundleID": bundle_id,
        "home": options.get("home"),
        "background": options.get("background"),
        "user": options.get("user"),
        "accessKey": options.get("access_key"),
        "helper": options.get("helper"),
    }
    return app.start("authorize", arguments)


def start_call(
    app: NativeApp,
    to: str,
    service: str,
    method: str,
    params: Params,
    options: Options,
    on_progress: OnProgress | None,
    will_wait: bool,
) -> Task:
    described = _describe(options, on_progress) if options or on_progress else None
    return app.core.start_call(to, service, options.get("version"), method, params, described or None, will_wait)


def start_request(
    app: NativeApp,
    operation: str,
    to: str,
    service: str,
    method: str,
    params: Params,
    options: Options,
    on_progress: OnProgress | None = None,
) -> Task:
    """For a send or a stream."""
    route: dict[str, Params] = {
        "to": to,
        "service": service,
        "version": options.get("version"),
        "method": method,
        "params": params,
    }
    return app.start(operation, route | _describe(options, on_progress))


def _describe(options: Options, on_progress: OnProgress | None) -> dict[str, Params]:
    _refuse_unknown(options, Options.__optional_keys__)
    described: dict[str, Params] = {}
    if "timeout" in options:
        timeout = options["timeout"]
        if timeout is not None and not timeout > 0:
            raise ValueError("A timeout must be more than 0 seconds. For no deadline, give None.")
        described["timeout"] = timeout or 0
    if attachments := options.get("attachments"):
        described["attachments"] = describe_attachments(attachments)
    if "foreground" in options:
        described["foreground"] = options["foreground"]
        described["activationToken"] = options.get("activation_token")
    if on_progress is not None:
        described["progress"] = True
    return described


def _refuse_unknown(options: Options | Authorization, known: frozenset[str]) -> None:
    if unknown := options.keys() - known:
        raise TypeError(f"{min(unknown)!r} is not an option. Use: {', '.join(sorted(known))}.")


def read_providers(providers: Value) -> list[Provider]:
    return [_read_provider(as_dict(provider)) for provider in as_list(providers)]


def _read_provider(fields: dict[str, Value]) -> Provider:
    services = map(as_dict, as_list(fields["services"]))
    return Provider(
        address=expect(fields["address"], str),
        name=expect(fields["name"], str),
        services=[(expect(service["id"], str), expect(service["version"], str)) for service in services],
        is_default=expect(fields["isDefault"], bool),
        icon=expect(fields["icon"], str) if "icon" in fields else None,
    )


def read_publication(publication: Value) -> Publication:
    fields = as_dict(publication)
    return Publication(expect(fields["delivered"], int), expect(fields["givenUp"], int))
