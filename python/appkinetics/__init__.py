"""AppKinetics for Python: call other apps, provide services, and keep encrypted files.

    with appkinetics.authorize() as app:
        reply = app.call("com.example.notes", "com.example.search", "find", {"text": "plan"})

`appkinetics.aio` is the same for asyncio, and `appkinetics.testing` has a private broker for tests.
"""

from . import aio, testing
from ._app import App, authorize
from ._database import Database, Row
from ._errors import Error, FileNotFound, InvalidParams, LimitExceeded, MethodNotFound, ServiceError, TimedOut
from ._files import Files, Item
from ._messages import Answer, Attachable, Attachment, Dropped, Event, Foreground, MemoryFile, Reply, TopicEvent
from ._native import Progress
from ._orders import Options, Provider, Publication
from ._server import Request
from ._streams import Stream
from ._values import Params, Value

__all__ = [
    "Answer",
    "App",
    "Attachable",
    "Attachment",
    "Database",
    "Dropped",
    "Error",
    "Event",
    "FileNotFound",
    "Files",
    "Foreground",
    "InvalidParams",
    "Item",
    "LimitExceeded",
    "MemoryFile",
    "MethodNotFound",
    "Options",
    "Params",
    "Progress",
    "Provider",
    "Publication",
    "Reply",
    "Request",
    "Row",
    "ServiceError",
    "Stream",
    "TimedOut",
    "TopicEvent",
    "Value",
    "aio",
    "authorize",
    "testing",
]
