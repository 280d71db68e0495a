"""What lies under the file objects of attachments and secure files."""

import io
import os
import warnings
from types import TracebackType
from typing import TYPE_CHECKING, Self

from ._native import Handle
from ._values import expect

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

BLOCK_BYTES: int = 1 << 20


class _Seekable(io.RawIOBase):
    """A file that the library reads by offset, with the operation `reading`."""

    def __init__(self, handle: Handle, name: str, reading: str) -> None:
        self.name: str = name
        self._handle: Handle = handle
        self._reading: str = reading
        self._offset: int = 0

    def _size(self) -> int:
        raise NotImplementedError

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_CUR:
            offset += self._offset
        elif whence == os.SEEK_END:
            offset += self._size()
        if offset < 0:
            raise ValueError("A file has no place before its start.")
        self._offset = offset
        return offset

    def readinto(self, buffer: "WriteableBuffer") -> int:
        room = memoryview(buffer).cast("B")
        data = self._read_block(min(len(room), BLOCK_BYTES))
        room[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._read_block(BLOCK_BYTES), b""))

    def _read_block(self, count: int) -> bytes:
        data = expect(self._handle.run(self._reading, offset=self._offset, count=count), bytes)
        self._offset += len(data)
        return data


class RawAttachment(_Seekable):
    def __init__(self, handle: Handle, name: str, size: int) -> None:
        super().__init__(handle, name, "attachment.read")
        self._length: int = size

    def _size(self) -> int:
        return self._length

    def close(self) -> None:
        # The attachment may be in use elsewhere, so its handle is only let go of.
        self.__dict__.pop("_handle", None)
        super().close()


class RawOpenFile(_Seekable):
    """A secure file that is changed in place. Closing it syncs what was written."""

    def __init__(self, handle: Handle, name: str, is_appending: bool) -> None:
        super().__init__(handle, name, "file.read")
        self._is_appending: bool = is_appending
        self._is_changed: bool = False

    def _size(self) -> int:
        return expect(self._handle.run("file.size"), int)

    def readable(self) -> bool:
        return not self._is_appending

    def seekable(self) -> bool:
        return not self._is_appending

    def writable(self) -> bool:
        return True

    def write(self, buffer: "ReadableBuffer") -> int:
        data = bytes(buffer)
        self._is_changed = True
        self._handle.run("file.write", data=data, offset=None if self._is_appending else self._offset)
        self._offset += len(data)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        length = self._offset if size is None else size
        self._is_changed = True
        self._handle.run("file.truncate", size=length)
        return length

    def close(self) -> None:
        try:
            if self._is_changed and not self.closed:
                self._handle.run("file.sync")
        finally:
            self._handle.release()
            super().close()


class RawDraft(io.RawIOBase):
    """New contents, which replace the file only when they are stored."""

    def __init__(self, handle: Handle, name: str) -> None:
        self.name: str = name
        self._handle: Handle = handle
        self._written: int = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, buffer: "ReadableBuffer") -> int:
        data = bytes(memoryview(buffer).cast("B")[:BLOCK_BYTES])
        try:
            self._handle.run("draft.write", data=data)
        except BaseException:
            self.close()
            raise
        self._written += len(data)
        return len(data)

    def store(self, writer: io.IOBase) -> None:
        """`writer` may still hold the last part. If anything fails or is interrupted, the old file stays."""
        try:
            if not self.closed:
                writer.flush()
                self._handle.run("draft.commit", size=self._written)
        finally:
            self.close()

    def close(self) -> None:
        """Python's buffers close what lies under them even after a failed flush, so closing stores nothing."""
        self._handle.release()
        super().close()


class _Draft(io.IOBase):
    """A file object whose contents are stored at the end of its `with` block, or without one when it is closed."""

    draft: RawDraft
    _is_entered: bool = False

    def __enter__(self) -> Self:
        self._is_entered = True
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is None:
            self.draft.store(self)
        self.draft.close()

    def close(self) -> None:
        # A wrapper within the `with` block closes this whether or not there is an exception, so the block decides.
        if not self._is_entered:
            self.draft.store(self)

    def __del__(self) -> None:
        if not self.draft.closed:
            self.draft.close()
            warnings.warn(f"{self.draft.name!r} was never closed, and so is not stored.", RuntimeWarning, stacklevel=1)


class DraftWriter(_Draft, io.BufferedWriter):
    def __init__(self, draft: RawDraft) -> None:
        self.draft = draft
        super().__init__(draft, BLOCK_BYTES)


class DraftText(_Draft, io.TextIOWrapper):
    def __init__(self, writer: DraftWriter, encoding: str, newline: str | None) -> None:
        self.draft = writer.draft
        try:
            super().__init__(writer, encoding=encoding, newline=newline)
        except BaseException:
            self.draft.close()
            raise
