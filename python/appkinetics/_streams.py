"""Streams, subscriptions and events, which the library hands over in batches."""

import threading
from collections import deque
from collections.abc import Callable
from types import TracebackType
from typing import Generic, Self, TypeVar

from _appkinetics import Task

from ._messages import Reply, read_reply
from ._native import Handle, OnProgress, wait
from ._values import Value, as_dict, as_list

T = TypeVar("T")


class BaseStream(Generic[T]):
    def __init__(self, handle: Handle, convert: Callable[[Value], T], on_progress: OnProgress | None = None) -> None:
        self.reply: Reply | None = None
        """A stream's final reply, once its items have been read."""
        self._handle: Handle = handle
        self._convert: Callable[[Value], T] = convert
        self._on_progress: OnProgress | None = on_progress
        self._items: deque[T] = deque()
        # A wait that is interrupted leaves its task here, so that no batch is lost.
        self._fetch: Task | None = None

    def close(self) -> None:
        """Stops it, which cancels a stream's handler. Dropping it does the same."""
        self._handle.release()
        self._items.clear()

    def _next_fetch(self) -> Task | None:
        """None where there is nothing to wait for."""
        if self._items or self._handle.is_released:
            return None
        self._fetch = self._fetch or self._handle.start("next")
        return self._fetch

    def _accept(self, fetch: Task) -> None:
        self._fetch = None
        if self._handle.is_released:
            return
        try:
            batch = as_dict(fetch.take_result())
        except Exception:
            self._handle.release()
            raise
        self._items.extend(map(self._convert, as_list(batch["items"])))
        if "reply" in batch:
            self.reply = read_reply(self._handle.app, batch["reply"])
        if batch["done"]:
            self._handle.release()


class Stream(BaseStream[T]):
    """An iterator that waits for each element, and a context manager that closes it."""

    def __init__(self, handle: Handle, convert: Callable[[Value], T], on_progress: OnProgress | None = None) -> None:
        super().__init__(handle, convert, on_progress)
        self._reading: threading.Lock = threading.Lock()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        with self._reading:
            while (fetch := self._next_fetch()) is not None:
                wait(fetch, self._on_progress)
                self._accept(fetch)
            if not self._items:
                raise StopIteration
            return self._items.popleft()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()
