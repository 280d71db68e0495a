"""The library's app, tasks and handles, with the waiting that a blocking program needs."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import _appkinetics
from _appkinetics import Task

from ._errors import described_error
from ._values import Params, Value, as_dict, expect

FIRST_WAIT: int = 100
"""Milliseconds. A signal that comes just before a wait does not end it, so the first wait is short."""

_CLEAN_UP_WAIT: int = 1000
_PROGRESSED: int = 1
_DONE: int = 2


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a provider has got."""

    fraction: float
    """From 0 to 1."""
    message: str


OnProgress: TypeAlias = Callable[[Progress], object]


def is_done(task: Task, timeout: int, on_progress: OnProgress | None) -> bool:
    while (status := task.wait(timeout)) == _PROGRESSED:
        note = as_dict(task.take_progress())
        if on_progress is not None:
            on_progress(Progress(expect(note["fraction"], float), expect(note["message"], str)))
    return status == _DONE


def wait(task: Task, on_progress: OnProgress | None = None) -> None:
    """Python's signal handlers run meanwhile. If one raises, the operation goes on."""
    timeout = FIRST_WAIT
    while not is_done(task, timeout, on_progress):
        timeout = -1


def finish(task: Task, on_progress: OnProgress | None = None) -> Task:
    """Returns the task once it has ended. An exception, such as Ctrl-C's, cancels it."""
    try:
        if task.wait(0) != _DONE:
            wait(task, on_progress)
    except BaseException:
        task.cancel()
        # A password prompt must get the time to put the terminal back as it was.
        is_done(task, _CLEAN_UP_WAIT, None)
        raise
    return task


def result(task: Task) -> Value:
    return finish(task).take_result()


class NativeApp:
    """Everything that uses it holds it, so no thread can have it freed under its feet."""

    def __init__(self) -> None:
        self.core: _appkinetics.App = _appkinetics.new_app(described_error)
        self._process: int = os.getpid()

    @property
    def is_inherited(self) -> bool:
        """Whether this is the child of a fork, which has nothing to close."""
        return os.getpid() != self._process

    def start(self, operation: str, arguments: Mapping[str, Params] | None = None) -> Task:
        return self.core.start(operation, arguments)

    def run(self, operation: str, arguments: Mapping[str, Params] | None = None) -> Value:
        return result(self.start(operation, arguments))


class Handle:
    """Something that the library holds by number, until this is released or dropped."""

    def __init__(self, app: NativeApp, description: Value, owner: _appkinetics.Request | None = None) -> None:
        """`owner` is the request that it came with, and with which it is released."""
        self.app: NativeApp = app
        self.number: int = expect(as_dict(description)["handle"], int)
        self.is_released: bool = False
        self._keeper: _appkinetics.Request | _appkinetics.Hold = owner or app.core.hold(self.number)

    def release(self) -> None:
        self.is_released = True
        if isinstance(self._keeper, _appkinetics.Hold):
            self._keeper.release()

    def start(self, operation: str, **arguments: Params) -> Task:
        return self.app.start(operation, {"handle": self.number, **arguments})

    def run(self, operation: str, **arguments: Params) -> Value:
        return result(self.start(operation, **arguments))
