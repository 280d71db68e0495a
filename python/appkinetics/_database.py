"""SQLite in an app's container."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import Self, TypeAlias

from ._errors import Error
from ._native import Handle
from ._values import Params, Value, as_dict, as_list, expect

Row: TypeAlias = dict[str, Value]
"""A row's values by the names of their columns, in their order."""

NESTED_TRANSACTION: str = "A transaction is open already. Within one, use SAVEPOINT."


def positional(values: Sequence[Params]) -> Sequence[Params]:
    """Catches the two usual slips, whose error would otherwise quote the value."""
    if isinstance(values, str | bytes | Mapping):
        raise TypeError("A statement's values go by position, one for each ?. Give them as a list or a tuple.")
    return values


class Database:
    """One connection, which threads may share. Its pages, journals and temporary files are all encrypted."""

    def __init__(self, handle: Handle) -> None:
        self._handle: Handle = handle
        # Another thread's statements must not become part of a transaction.
        self._lock: threading.RLock = threading.RLock()
        self._is_in_transaction: bool = False

    def execute(self, sql: str, values: Sequence[Params] = ()) -> None:
        """Runs a statement with a value for each ?, or several statements that take none."""
        with self._lock:
            self._handle.run("sql.execute", sql=sql, values=positional(values), inTransaction=self._is_in_transaction)

    def query(self, sql: str, values: Sequence[Params] = ()) -> list[Row]:
        """Runs a statement and returns its rows. Columns that share a name need an AS."""
        with self._lock:
            return read_rows(
                self._handle.run("sql.query", sql=sql, values=positional(values), inTransaction=self._is_in_transaction)
            )

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """Commits at the end of the `with` block. If an exception leaves that, nothing is kept."""
        with self._lock:
            if self._is_in_transaction:
                raise RuntimeError(NESTED_TRANSACTION)
            try:
                self.execute("BEGIN IMMEDIATE")
                self._is_in_transaction = True
                yield self
                self.execute("COMMIT")
            except BaseException:
                # SQLite itself rolls back after some failures, and the transaction may never have begun.
                with suppress(Error):
                    self._handle.run("sql.execute", sql="ROLLBACK")
                raise
            finally:
                self._is_in_transaction = False

    def close(self) -> None:
        """Closes the connection once the statements that came before have ended."""
        with self._lock:
            self._handle.run("release")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()


def read_rows(result: Value) -> list[Row]:
    fields = as_dict(result)
    columns = [expect(name, str) for name in as_list(fields["columns"])]
    if len(set(columns)) < len(columns):
        raise ValueError("Two columns of the result have one name. Rename one with AS.")
    return [dict(zip(columns, as_list(row), strict=True)) for row in as_list(fields["rows"])]
