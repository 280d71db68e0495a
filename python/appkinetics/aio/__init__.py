"""AppKinetics for asyncio. Values, replies, attachments and errors are those of `appkinetics`.

async with appkinetics.aio.authorize() as app:
    reply = await app.call("com.example.notes", "com.example.search", "find", {"text": "plan"})
"""

from ._app import App, Stream, authorize
from ._server import Request
from ._storage import Database, File, Files

__all__ = ["App", "Database", "File", "Files", "Request", "Stream", "authorize"]
