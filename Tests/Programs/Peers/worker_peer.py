#!/usr/bin/python3 -B
"""The peer as a worker, which uses nothing of AppKinetics. See README.md."""

import asyncio
import itertools
import json
import sys
from typing import TypeAlias, cast

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"
Fields: TypeAlias = "dict[str, Json]"

SERVICE = "com.example.test"
TOPIC = "com.example.news"

state = {"added": 0, "held": 0, "cancelled": 0}
released = asyncio.Event()
ids = itertools.count()
answers: "dict[Json, asyncio.Future[Fields]]" = {}
last_progress: Fields = {}


class Failure(Exception):
    def __init__(self, error: Fields) -> None:
        self.error = error

    def describe(self) -> Fields:
        data = fields(self.error["data"])
        described = {key: data.get(key) for key in ("name", "delivered", "userInfo")}
        return {"error": described | {"code": self.error["code"], "message": self.error["message"]}}


def fields(value: Json) -> Fields:
    return cast("Fields", value)


def entries(value: Json) -> list[Fields]:
    return cast("list[Fields]", value)


def write(**message: Json) -> None:
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


async def ask(operation: str, arguments: Fields) -> Fields:
    number = f"own-{next(ids)}"
    answers[number] = asyncio.get_running_loop().create_future()
    write(id=number, method=operation, params=arguments)
    answer = await answers[number]
    if "error" in answer:
        raise Failure(fields(answer["error"]))
    return fields(answer["result"])


async def hold() -> None:
    state["held"] += 1
    try:
        await released.wait()
    except asyncio.CancelledError:
        state["cancelled"] += 1
        raise


async def count(number: Json, request: Fields) -> None:
    for item in range(cast(int, request["params"])):
        await ask("yield", {"request": number, "params": item})


async def provide(number: Json, request: Fields) -> Fields:
    if request.get("stream"):
        await count(number, request)
    match request["method"]:
        case "echo":
            return {"params": request["params"], "attachments": request["attachments"]}
        case "sender":
            return {"params": request["sender"]}
        case "fail" | "break":
            raise Failure({"code": 7, "message": "No luck.", "data": {"why": request["params"]}})
        case "store":
            await ask("attachment.keep", {"handle": entries(request["attachments"])[0]["handle"], "path": "kept.bin"})
            return {"attachments": [{"file": "kept.bin"}]}
        case "count":
            return {"params": "done"}
        case "add":
            state["added"] += 1
            return {"params": state["added"]}
        case "state":
            return {"params": dict(state)}
        case "halves":
            await hold()
            await count(number, request)
        case "progress":
            write(method="progress", params={"request": number, "fraction": 0.5, "message": "half"})
        case "hold":
            await hold()
        case "release":
            released.set()
            released.clear()
        case "publish":
            await ask("publish", {"topic": TOPIC, "params": request["params"]})
        case _:
            raise Failure({"code": -32601, "message": "There is no such method."})
    return {}


async def call(route: Fields, order: Fields) -> Fields:
    options: Fields = {"timeout": order.get("timeout"), "progress": order["method"] == "progress"}
    if "attach" in order:
        options["attachments"] = [{"name": "note.txt", "data": order["attach"]}]
    last_progress.clear()
    try:
        reply = await ask("call", route | options)
    except Failure as failure:
        return failure.describe()
    files: list[Json] = []
    for attachment in entries(reply["attachments"]):
        files.append([attachment["name"], await ask("attachment.read", {"handle": attachment["handle"]})])
        await ask("release", {"handle": attachment["handle"]})
    progress: Json = [last_progress["fraction"], last_progress["message"]] if last_progress else None
    return {"params": reply["params"], "files": files, "progress": progress}


async def stream(route: Fields, order: Fields) -> Fields:
    opened = await ask("stream", route)
    items: list[Json] = []
    try:
        while not (batch := await ask("next", opened))["done"]:
            for item in entries(batch["items"]):
                items.append(item["params"])
                if len(items) == order.get("take"):
                    return {"items": items}
        return {"items": items, "reply": fields(batch["reply"])["params"]}
    except Failure as failure:
        return failure.describe() | {"items": items}
    finally:
        write(method="release", params=opened)


async def consume(method: Json, order: Fields) -> Fields:
    route: Fields = {"to": order["to"], "service": SERVICE, "method": order["method"], "params": order["params"]}
    match method:
        case "call":
            return await call(route, order)
        case "stream":
            return await stream(route, order)
        case "send":
            await ask("send", route)
            return {}
        case _:
            opened = await ask("subscribe", {"topic": TOPIC})
            await call(route, order)
            event = entries((await ask("next", opened))["items"])[0]
            await ask("release", opened)
            return {"sender": event["sender"], "params": event["params"]}


async def answer(number: Json, request: Fields) -> None:
    try:
        if request["service"] == SERVICE:
            write(id=number, result=await provide(number, request))
        else:
            write(id=number, result={"params": await consume(request["method"], fields(request["params"]))})
    except Failure as failure:
        write(id=number, error=failure.error)


async def main() -> None:
    lines = asyncio.StreamReader(limit=64 << 20)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    running: dict[Json, asyncio.Task[None]] = {}
    async for line in lines:
        message = json.loads(line)
        match message.get("method"):
            case "request":
                running[message["id"]] = asyncio.create_task(answer(message["id"], message["params"]))
            case "cancel":
                running[message["params"]["id"]].cancel()
            case "progress":
                last_progress.update(message["params"])
            case None if not answers[message["id"]].cancelled():
                answers[message["id"]].set_result(message)


asyncio.run(main())
