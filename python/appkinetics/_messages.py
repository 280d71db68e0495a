"""What apps send each other: attachments, replies and events."""

import asyncio
import io
import os
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass
from typing import BinaryIO, Literal, TypeAlias

import _appkinetics

from ._errors import Error, described_error
from ._native import Handle, NativeApp
from ._raw_files import BLOCK_BYTES, RawAttachment
from ._values import Params, Value, as_dict, as_list, expect, optional_text

Foreground: TypeAlias = Literal["sender", "receiver"]


class Attachment:
    """A file in a message, or a snapshot of a secure file. It stays sealed, and can be sent on."""

    def __init__(self, app: NativeApp, description: Value, owner: _appkinetics.Request | None = None) -> None:
        fields = as_dict(description)
        self.name: str = expect(fields["name"], str)
        """A file name, with no folder in it. It is the sender's word."""
        self.size: int = expect(fields["size"], int)
        self._handle: Handle = Handle(app, description, owner)

    def __repr__(self) -> str:
        return f"Attachment(name={self.name!r}, size={self.size})"

    def open(self) -> BinaryIO:
        """A file object that reads and seeks."""
        return io.BufferedReader(RawAttachment(self._handle, self.name, self.size), BLOCK_BYTES)

    def read(self) -> bytes:
        """The whole contents, in memory."""
        return RawAttachment(self._handle, self.name, self.size).readall()

    async def aread(self) -> bytes:
        """The same, for asyncio."""
        return await asyncio.to_thread(self.read)


@dataclass(frozen=True, slots=True)
class MemoryFile:
    """Bytes to attach under a file name. A file object is read to its end when the message is sent."""

    name: str
    contents: bytes | BinaryIO


Attachable: TypeAlias = Attachment | MemoryFile | os.PathLike[str]
"""A path names an ordinary file, outside the container."""


@dataclass(slots=True)
class Reply:
    """A provider's answer, or an item of a stream."""

    params: Value
    attachments: Sequence[Attachment]


@dataclass(slots=True)
class Answer:
    """What a handler returns or yields where it has more to say than parameters."""

    params: Params = None
    attachments: Sequence[Attachable] = ()
    foreground: Foreground | None = None


@dataclass(frozen=True, slots=True)
class TopicEvent:
    sender: str
    topic: str
    params: Value


@dataclass(frozen=True, slots=True)
class Dropped:
    """A subscriber that has fallen behind gets this in the place of its oldest events."""

    count: int


@dataclass(frozen=True, slots=True)
class Event:
    """A change in the app's standing, or a wish of another app's. Later releases add more kinds."""

    kind: str
    reason: Error | None
    sender: str | None
    activation_token: str | None
    url: str | None


def describe_attachments(attachments: Iterable[Attachable]) -> list[Params]:
    if not isinstance(attachments, Iterable):
        raise TypeError("The attachments must be a list, even where there is only one.")
    return [_describe_attachment(attachment) for attachment in attachments]


def _describe_attachment(attachment: Attachable) -> Params:
    if isinstance(attachment, Attachment):
        return {"handle": attachment._handle.number}
    if isinstance(attachment, MemoryFile):
        contents = attachment.contents
        data = contents if isinstance(contents, bytes | bytearray) else contents.read()
        return {"name": attachment.name, "data": data}
    if isinstance(attachment, os.PathLike):
        return {"path": os.fspath(attachment)}
    if isinstance(attachment, Awaitable):
        raise TypeError("An attachment must be awaited first, as in: await app.files.attachment(PATH)")
    raise TypeError(
        f"A {type(attachment).__name__} cannot be attached. Use app.files.attachment(PATH) for a secure file, "
        "pathlib.Path for an ordinary one, or MemoryFile(NAME, BYTES)."
    )


def take_reply(app: NativeApp, call: _appkinetics.Task) -> Reply:
    params, attachments = call.take_reply()
    return Reply(params, [Attachment(app, entry) for entry in attachments] if attachments else [])


def read_reply(app: NativeApp, reply: Value) -> Reply:
    fields = as_dict(reply)
    return Reply(fields["params"], [Attachment(app, entry) for entry in as_list(fields["attachments"])])


def read_topic_event(event: Value) -> TopicEvent | Dropped:
    fields = as_dict(event)
    if "dropped" in fields:
        return Dropped(expect(fields["dropped"], int))
    return TopicEvent(expect(fields["sender"], str), expect(fields["topic"], str), fields["params"])


def read_event(event: Value) -> Event:
    fields = as_dict(event)
    return Event(
        kind=expect(fields["kind"], str),
        reason=read_error(fields.get("reason")),
        sender=optional_text(fields.get("sender")),
        activation_token=optional_text(fields.get("activationToken")),
        url=optional_text(fields.get("url")),
    )


def read_error(error: Value) -> Error | None:
    if error is None:
        return None
    fields = as_dict(error)
    return described_error(expect(fields["code"], int), expect(fields["message"], str), fields["data"])
