#!/usr/bin/python3 -B
"""The peer on the blocking Python package. See README.md."""

import threading
from collections.abc import Generator, Iterator
from typing import cast

from peer_orders import DRIVE, SERVICE, TOPIC, Order, describe_event, failure, no_luck

import appkinetics
from appkinetics import Answer, Params, Request

app = appkinetics.authorize()
state = {"added": 0, "held": 0, "cancelled": 0}
lock = threading.Lock()
released = threading.Event()

app.provide(SERVICE, "echo")(lambda request: Answer(request.params, request.attachments))
app.provide(SERVICE, "sender")(lambda request: request.sender)
app.provide(SERVICE, "state")(lambda request: state)


def increase(counter: str) -> int:
    with lock:
        state[counter] += 1
        return state[counter]


@app.provide(SERVICE, "fail")
def fail(request: Request) -> None:
    raise no_luck(request.params)


@app.provide(SERVICE, "store")
def store(request: Request) -> Answer:
    app.files.keep(request.attachments[0], "kept.bin")
    return Answer(attachments=[app.files.attachment("kept.bin")])


@app.provide(SERVICE, "count")
def count(request: Request) -> Generator[int, None, str]:
    yield from range(cast(int, request.params))
    return "done"


@app.provide(SERVICE, "break")
def count_and_fail(request: Request) -> Iterator[int]:
    yield from count(request)
    fail(request)


@app.provide(SERVICE, "halves")
def halves(request: Request) -> Iterator[int]:
    yield from count(request)
    hold(request)
    yield from count(request)


@app.provide(SERVICE, "progress")
def progress(request: Request) -> None:
    request.report_progress(0.5, "half")


@app.provide(SERVICE, "add")
def add(request: Request) -> int:
    return increase("added")


@app.provide(SERVICE, "hold")
def hold(request: Request) -> None:
    this_round = released
    increase("held")
    while not this_round.is_set():
        if request.wait_until_cancelled(0.02):
            increase("cancelled")
            return


@app.provide(SERVICE, "release")
def release(request: Request) -> None:
    global released
    last_round = released
    released = threading.Event()
    last_round.set()


@app.provide(SERVICE, "publish")
def publish(request: Request) -> None:
    app.publish(TOPIC, request.params)


@app.provide(DRIVE, "call")
def call(request: Request) -> Params:
    order = Order(request.params)
    try:
        reply = app.call(*order.route, on_progress=order.on_progress, **order.options)
    except appkinetics.Error as error:
        return failure(error)
    files: Params = [(attachment.name, attachment.read()) for attachment in reply.attachments]
    return {"params": reply.params, "files": files, "progress": order.progress}


@app.provide(DRIVE, "send")
def send(request: Request) -> Params:
    app.send(*Order(request.params).route)
    return {}


@app.provide(DRIVE, "stream")
def stream(request: Request) -> Params:
    order = Order(request.params)
    items: list[Params] = []
    try:
        with app.stream(*order.route) as replies:
            for item in replies:
                items.append(item.params)
                if len(items) == order.take:
                    return {"items": items}
    except appkinetics.Error as error:
        return failure(error) | {"items": items}
    assert replies.reply
    return {"items": items, "reply": replies.reply.params}


@app.provide(DRIVE, "listen")
def listen(request: Request) -> Params:
    with app.subscribe(TOPIC) as events:
        call(request)
        return describe_event(next(events))


app.start_serving(threads=24)
print("ready", flush=True)
app.serve()
