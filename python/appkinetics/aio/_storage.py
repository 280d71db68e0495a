"""Secure files and SQL for asyncio. As with any file, waiting for one is done on asyncio's own threads."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from contextvars import ContextVar
from types import TracebackType
from typing import BinaryIO, Concatenate, ParamSpec, Self, TypeVar

from _appkinetics import Task

from .. import _files
from .._database import NESTED_TRANSACTION, Row, positional, read_rows
from .._files import AnyPath, BinaryMode
from .._native import Handle
from .._values import Params, Value
from ._waiter import Opening, Waiter

P = ParamSpec("P")
R = TypeVar("R")

# Those that a task is in. Tasks that it starts inherit them, as those of `gather` and `wait_for` must.
_transactions: ContextVar[tuple[object, ...]] = ContextVar("transactions", default=())


class File:
    """An open secure file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file: BinaryIO = file

    async def read(self, size: int = -1) -> bytes:
        return await asyncio.to_thread(self._file.read, size)

    async def readline(self) -> bytes:
        return await asyncio.to_thread(self._file.readline)

    async def write(self, data: bytes) -> int:
        return await asyncio.to_thread(self._file.write, data)

    async def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return await asyncio.to_thread(self._file.seek, offset, whence)

    async def truncate(self, size: int | None = None) -> int:
        return await asyncio.to_thread(self._file.truncate, size)

    async def flush(self) -> None:
        await asyncio.to_thread(self._file.flush)

    async def close(self) -> None:
        await asyncio.to_thread(self._file.close)

    async def __aenter__(self) -> Self:
        self._file.__enter__()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await asyncio.to_thread(self._file.__exit__, kind, error, trace)


class Database:
    """One connection, which tasks may share. Its statements run in the order in which they were started."""

    def __init__(self, handle: Handle, waiter: Waiter) -> None:
        self._handle: Handle = handle
        self._waiter: Waiter = waiter
        # Another task's statements must not become part of a transaction.
        self._lock: asyncio.Lock = asyncio.Lock()
        self._transaction: object = None

    async def execute(self, sql: str, values: Sequence[Params] = ()) -> None:
        """Runs a statement with a value for each ?, or several statements that take none."""
        await self._run("sql.execute", sql=sql, values=positional(values))

    async def query(self, sql: str, values: Sequence[Params] = ()) -> list[Row]:
        """Runs a statement and returns its rows. Columns that share a name need an AS."""
        return read_rows(await self._run("sql.query", sql=sql, values=positional(values)))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Self]:
        """Commits at the end of the block. If an exception leaves that, nothing is kept. Other tasks wait meanwhile."""
        if self._is_in_transaction:
            raise RuntimeError(NESTED_TRANSACTION)
        async with self._lock:
            self._transaction = object()
            outside = _transactions.set((*_transactions.get(), self._transaction))
            try:
                await self._waiter.result(self._handle.start("sql.execute", sql="BEGIN IMMEDIATE"))
                yield self
                await self.execute("COMMIT")
            except BaseException:
                # It is kept, so that it still runs if this task is cancelled again.
                self._rollback: Task = self._handle.start("sql.execute", sql="ROLLBACK")
                await self._waiter.wait(self._rollback)
                raise
            finally:
                self._transaction = None
                _transactions.reset(outside)

    async def close(self) -> None:
        """Closes the connection once the statements that came before have ended."""
        async with self._turn():
            await self._waiter.result(self._handle.start("release"))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self.close()

    @property
    def _is_in_transaction(self) -> bool:
        return self._transaction in _transactions.get()

    def _turn(self) -> AbstractAsyncContextManager[None]:
        return nullcontext() if self._is_in_transaction else self._lock

    async def _run(self, operation: str, **arguments: Params) -> Value:
        async with self._turn():
            task = self._handle.start(operation, inTransaction=self._is_in_transaction, **arguments)
            return await self._waiter.result(task)


def _threaded(
    method: Callable[Concatenate[_files.Files, P], R],
) -> Callable[Concatenate["Files", P], Coroutine[object, object, R]]:
    async def run(files: "Files", /, *arguments: P.args, **options: P.kwargs) -> R:
        return await asyncio.to_thread(method, files._blocking, *arguments, **options)

    run.__doc__ = method.__doc__
    return run


class Files:
    """The methods of `appkinetics.Files`, to await."""

    def __init__(self, waiter: Waiter) -> None:
        self._waiter: Waiter = waiter
        self._blocking: _files.Files = _files.Files(waiter.app)

    read = _threaded(_files.Files.read)
    write = _threaded(_files.Files.write)
    item = _threaded(_files.Files.item)
    items = _threaded(_files.Files.items)
    make_folder = _threaded(_files.Files.make_folder)
    move = _threaded(_files.Files.move)
    copy = _threaded(_files.Files.copy)
    remove = _threaded(_files.Files.remove)
    attachment = _threaded(_files.Files.attachment)
    keep = _threaded(_files.Files.keep)
    import_file = _threaded(_files.Files.import_file)
    export = _threaded(_files.Files.export)

    def open(self, path: AnyPath, mode: BinaryMode = "rb") -> Opening[File]:
        """A file of bytes, with the modes of `appkinetics.Files.open`."""

        async def opening() -> File:
            if "b" not in mode:
                raise ValueError('The mode must be "rb", "wb", "ab" or "r+b".')
            return File(await asyncio.to_thread(lambda: self._blocking.open(path, mode)))

        return Opening(opening())

    def database(self, path: AnyPath) -> Opening[Database]:
        """Opens an SQLite database, making it and its folders if need be."""

        async def opening() -> Database:
            opened = await self._waiter.result(self._waiter.app.start("sql.open", {"path": os.fspath(path)}))
            return Database(Handle(self._waiter.app, opened), self._waiter)

        return Opening(opening())
