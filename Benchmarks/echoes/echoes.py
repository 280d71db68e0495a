"""The echo in Python, with this package and with its rivals.

    echoes.py LIBRARY                    provides it, for "blocking" and "asyncio"
    echoes.py LIBRARY ADDRESS            provides it, for "dbus" and "grpc", and prints a line when it is ready
    echoes.py LIBRARY ADDRESS SECONDS    calls it, and prints the median round trip

Each case imports only its own library.
"""

import asyncio
import json
import statistics
import sys
import time
from collections.abc import Awaitable, Callable

PAYLOAD = b"x" * 64
SERVICE = "com.example.bench"
BUS_NAME = "org.example.Echo"


def report(samples: list[float]) -> None:
    # The first tenth warms up.
    print(json.dumps({"rtt_p50_us": statistics.median(samples[len(samples) // 10 :]) * 1e6}))


def measure(call: Callable[[], object], seconds: float) -> None:
    call()
    samples = []
    until = time.perf_counter() + seconds
    while (start := time.perf_counter()) < until:
        assert call() == PAYLOAD
        samples.append(time.perf_counter() - start)
    report(samples)


async def measure_async(call: Callable[[], Awaitable[object]], seconds: float) -> None:
    await call()
    samples = []
    until = time.perf_counter() + seconds
    while (start := time.perf_counter()) < until:
        assert await call() == PAYLOAD
        samples.append(time.perf_counter() - start)
    report(samples)


def run_blocking(provider: str, seconds: float) -> None:
    import appkinetics

    with appkinetics.authorize() as app:
        if seconds:
            measure(lambda: app.call(provider, SERVICE, "echo", PAYLOAD).params, seconds)
        else:
            app.provide(SERVICE, "echo")(lambda request: request.params)
            app.serve()


async def run_asyncio(provider: str, seconds: float) -> None:
    import appkinetics

    async def echo(request: appkinetics.aio.Request) -> appkinetics.Value:
        return request.params

    async def call() -> object:
        return (await app.call(provider, SERVICE, "echo", PAYLOAD)).params

    async with appkinetics.aio.authorize() as app:
        if seconds:
            await measure_async(call, seconds)
        else:
            app.provide(SERVICE, "echo")(echo)
            await app.serve()


async def run_dbus(path: str, seconds: float) -> None:
    """Both ends use plain messages, which is quicker than proxies and service classes."""
    from dbus_fast import Message
    from dbus_fast.aio import MessageBus

    def echo(message: Message) -> Message | None:
        return Message.new_method_return(message, "ay", message.body) if message.member == "Echo" else None

    async def call() -> object:
        reply = await bus.call(Message(BUS_NAME, "/", BUS_NAME, "Echo", signature="ay", body=[PAYLOAD]))
        return reply and reply.body[0]

    bus = await MessageBus(f"unix:path={path}").connect()
    if seconds:
        await measure_async(call, seconds)
    else:
        bus.add_message_handler(echo)
        await bus.request_name(BUS_NAME)
        print("ready", flush=True)
        await asyncio.Event().wait()


def run_grpc(path: str, seconds: float) -> None:
    """Messages are raw bytes, so no time goes into protobuf."""
    from concurrent.futures import ThreadPoolExecutor

    import grpc

    def echo(request: bytes, context: grpc.ServicerContext) -> bytes:
        return request

    if seconds:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = grpc.insecure_channel(f"unix:{path}").unary_unary("/e/Echo")
        measure(lambda: call(PAYLOAD), seconds)
    else:
        handlers = grpc.method_handlers_generic_handler("e", {"Echo": grpc.unary_unary_rpc_method_handler(echo)})
        server = grpc.server(ThreadPoolExecutor(1), [handlers])
        server.add_insecure_port(f"unix:{path}")
        server.start()
        print("ready", flush=True)
        server.wait_for_termination()


def main(library: str, address: str = "", seconds: str = "0") -> None:
    match library:
        case "blocking":
            run_blocking(address, float(seconds))
        case "asyncio":
            asyncio.run(run_asyncio(address, float(seconds)))
        case "dbus":
            asyncio.run(run_dbus(address, float(seconds)))
        case "grpc":
            run_grpc(address, float(seconds))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
