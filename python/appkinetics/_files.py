"""The files in an app's container."""

import io
import os
from dataclasses import dataclass
from datetime import datetime
from typing import BinaryIO, Literal, TextIO, TypeAlias, overload

from ._database import Database
from ._messages import Attachment
from ._native import Handle, NativeApp
from ._raw_files import BLOCK_BYTES, DraftText, DraftWriter, RawDraft, RawOpenFile
from ._values import Value, as_dict, as_list, expect

AnyPath: TypeAlias = str | os.PathLike[str]
BinaryMode: TypeAlias = Literal["rb", "wb", "ab", "r+b"]
TextMode: TypeAlias = Literal["r", "w", "a", "r+"]


@dataclass(frozen=True, slots=True)
class Item:
    """A file or a folder."""

    name: str
    is_folder: bool
    size: int
    modified: datetime


class Files:
    """Contents and names are encrypted on disk. Paths start at the container's root."""

    def __init__(self, app: NativeApp) -> None:
        self._app: NativeApp = app

    def read(self, path: AnyPath) -> bytes:
        """A file's whole contents."""
        return self.attachment(path).read()

    def write(self, path: AnyPath, data: bytes | str) -> None:
        """Makes or replaces a file, and its folders. Whatever happens, it leaves the old file or the new."""
        self._app.run("files.write", {"path": os.fspath(path), "data": data})

    @overload
    def open(self, path: AnyPath, mode: BinaryMode) -> BinaryIO: ...

    @overload
    def open(
        self, path: AnyPath, mode: TextMode = "r", *, encoding: str = "utf-8", newline: str | None = None
    ) -> TextIO: ...

    def open(
        self, path: AnyPath, mode: BinaryMode | TextMode = "r", *, encoding: str = "utf-8", newline: str | None = None
    ) -> BinaryIO | TextIO:
        """A file object.

        "r" reads a snapshot. "w" replaces the file at the end of its `with` block, unless an exception leaves that.
        "a" and "r+" change the file in place, and sync it when it is closed.
        """
        file = self._open_binary(os.fspath(path), mode.replace("b", "", 1))
        if "b" in mode:
            return file
        if isinstance(file, DraftWriter):
            return DraftText(file, encoding, newline)
        return io.TextIOWrapper(file, encoding=encoding, newline=newline)

    def _open_binary(self, path: str, mode: str) -> BinaryIO:
        if mode == "r":
            return self.attachment(path).open()
        if mode == "w":
            return DraftWriter(RawDraft(Handle(self._app, self._app.run("draft.open", {"path": path})), path))
        if mode not in ("a", "r+"):
            raise ValueError('The mode must be "r", "w", "a" or "r+", with or without "b".')
        opened = self._app.run("files.open", {"path": path, "mode": "appending" if mode == "a" else "updating"})
        raw = RawOpenFile(Handle(self._app, opened), path, is_appending=mode == "a")
        return io.BufferedWriter(raw, BLOCK_BYTES) if mode == "a" else io.BufferedRandom(raw)

    def item(self, path: AnyPath) -> Item | None:
        """What is at a path, or None where nothing is."""
        found = self._app.run("files.item", {"path": os.fspath(path)})
        return None if found is None else _read_item(found)

    def items(self, folder: AnyPath = "") -> list[Item]:
        """What a folder holds, in order of name."""
        return [_read_item(item) for item in as_list(self._app.run("files.list", {"path": os.fspath(folder)}))]

    def make_folder(self, path: AnyPath) -> None:
        """Makes a folder and its missing parents. One that is already there is no error."""
        self._app.run("files.makeFolder", {"path": os.fspath(path)})

    def move(self, path: AnyPath, to: AnyPath, *, replacing: bool = False) -> None:
        """Renames a file or a folder in one step. The target's folder must exist."""
        self._app.run("files.move", {"path": os.fspath(path), "to": os.fspath(to), "replacing": replacing})

    def copy(self, path: AnyPath, to: AnyPath) -> None:
        """Copies a file, or a folder with all in it, to a free name."""
        self._app.run("files.copy", {"path": os.fspath(path), "to": os.fspath(to)})

    def remove(self, path: AnyPath) -> None:
        """Removes a file, or a folder with all in it."""
        self._app.run("files.remove", {"path": os.fspath(path)})

    def attachment(self, path: AnyPath) -> Attachment:
        """A secure file, ready to send. Nothing is copied, whatever its size."""
        return Attachment(self._app, self._app.run("files.attachment", {"path": os.fspath(path)}))

    def keep(self, attachment: Attachment, path: AnyPath) -> None:
        """Stores an attachment, replacing any file at `path`."""
        attachment._handle.run("attachment.keep", path=os.fspath(path))

    def import_file(self, plain_path: AnyPath, path: AnyPath) -> None:
        """Seals a copy of an ordinary file into the container."""
        self._app.run("files.import", {"from": os.fspath(plain_path), "path": os.fspath(path)})

    def export(self, attachment: Attachment, plain_path: AnyPath) -> None:
        """Writes an attachment out as an ordinary, unencrypted file. It never replaces one."""
        attachment._handle.run("attachment.export", to=os.fspath(plain_path))

    def database(self, path: AnyPath) -> Database:
        """Opens an SQLite database, making it and its folders if need be."""
        return Database(Handle(self._app, self._app.run("sql.open", {"path": os.fspath(path)})))


def _read_item(item: Value) -> Item:
    fields = as_dict(item)
    return Item(
        name=expect(fields["name"], str),
        is_folder=expect(fields["folder"], bool),
        size=expect(fields["size"], int),
        modified=datetime.fromisoformat(expect(fields["modified"], str)),
    )
