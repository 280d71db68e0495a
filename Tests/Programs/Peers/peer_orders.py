"""What the two peers on the Python package have in common."""

from typing import cast

import appkinetics
from appkinetics import Params, Value

SERVICE = "com.example.test"
DRIVE = "com.example.drive"
TOPIC = "com.example.news"


class Order:
    """The request that the peer is told to make."""

    def __init__(self, params: Value) -> None:
        fields = cast("dict[str, Value]", params)
        self.route = cast(str, fields["to"]), SERVICE, cast(str, fields["method"]), fields["params"]
        self.take = fields.get("take")
        self.progress: Params = None
        self.on_progress = self._note if fields["method"] == "progress" else None
        self.options: appkinetics.Options = {}
        if "timeout" in fields:
            self.options["timeout"] = cast(float, fields["timeout"])
        if "attach" in fields:
            self.options["attachments"] = [appkinetics.MemoryFile("note.txt", cast(bytes, fields["attach"]))]

    def _note(self, progress: appkinetics.Progress) -> None:
        self.progress = [progress.fraction, progress.message]


def failure(error: appkinetics.Error) -> dict[str, Params]:
    user_info = error.user_info if isinstance(error, appkinetics.ServiceError) else None
    fields: dict[str, Params] = {"name": error.name, "code": error.code, "message": str(error)}
    return {"error": fields | {"delivered": error.delivered, "userInfo": user_info}}


def no_luck(params: Value) -> appkinetics.ServiceError:
    return appkinetics.ServiceError(7, "No luck.", {"why": params})


def describe_event(event: appkinetics.TopicEvent | appkinetics.Dropped) -> Params:
    assert isinstance(event, appkinetics.TopicEvent)
    return {"sender": event.sender, "params": event.params}
