#!/usr/bin/python3 -B
"""The peer on the Python package's asyncio twin. See README.md."""

import asyncio
from collections.abc import AsyncIterator
from typing import cast

from peer_orders import DRIVE, SERVICE, TOPIC, Order, describe_event, failure, no_luck

import appkinetics
from appkinetics import Answer, Params
from appkinetics.aio import App, Request


class Provider:
    def __init__(self, app: App) -> None:
        self.app = app
        self.state = {"added": 0, "held": 0, "cancelled": 0}
        self.released = asyncio.Event()
        app.provide(SERVICE)(self.answer)
        app.provide(SERVICE, "halves")(self.halves)

    async def answer(self, request: Request) -> Params | Answer:
        if request.is_stream:
            for number in range(cast(int, request.params)):
                await request.send_item(number)
        match request.method:
            case "echo":
                return Answer(request.params, request.attachments)
            case "sender":
                return request.sender
            case "fail" | "break":
                raise no_luck(request.params)
            case "store":
                await self.app.files.keep(request.attachments[0], "kept.bin")
                return Answer(attachments=[await self.app.files.attachment("kept.bin")])
            case "count":
                return "done"
            case "add":
                self.state["added"] += 1
                return self.state["added"]
            case "state":
                return self.state
            case "progress":
                request.report_progress(0.5, "half")
            case "hold":
                await self.hold()
            case "release":
                self.released.set()
                self.released.clear()
            case "publish":
                await self.app.publish(TOPIC, request.params)
            case _:
                raise appkinetics.MethodNotFound("There is no such method.")
        return None

    async def halves(self, request: Request) -> AsyncIterator[int]:
        numbers = range(cast(int, request.params))
        for number in numbers:
            yield number
        await self.hold()
        for number in numbers:
            yield number

    async def hold(self) -> None:
        self.state["held"] += 1
        try:
            await self.released.wait()
        except asyncio.CancelledError:
            self.state["cancelled"] += 1
            raise


def consume(app: App) -> None:
    @app.provide(DRIVE, "call")
    async def call(request: Request) -> Params:
        order = Order(request.params)
        try:
            reply = await app.call(*order.route, on_progress=order.on_progress, **order.options)
        except appkinetics.Error as error:
            return failure(error)
        files: Params = [(attachment.name, await attachment.aread()) for attachment in reply.attachments]
        return {"params": reply.params, "files": files, "progress": order.progress}

    @app.provide(DRIVE, "send")
    async def send(request: Request) -> Params:
        await app.send(*Order(request.params).route)
        return {}

    @app.provide(DRIVE, "stream")
    async def stream(request: Request) -> Params:
        order = Order(request.params)
        items: list[Params] = []
        try:
            async with app.stream(*order.route) as replies:
                async for item in replies:
                    items.append(item.params)
                    if len(items) == order.take:
                        return {"items": items}
        except appkinetics.Error as error:
            return failure(error) | {"items": items}
        assert replies.reply
        return {"items": items, "reply": replies.reply.params}

    @app.provide(DRIVE, "listen")
    async def listen(request: Request) -> Params:
        async with app.subscribe(TOPIC) as events:
            await call(request)
            return describe_event(await anext(events))


async def main() -> None:
    async with appkinetics.aio.authorize() as app:
        Provider(app)
        consume(app)
        await app.start_serving()
        print("ready", flush=True)
        await app.serve()


asyncio.run(main())
