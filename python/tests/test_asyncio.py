import asyncio
import threading

import pytest
from conftest import PROVIDER, SERVICE

import appkinetics


def with_app(test):
    """Runs an async test, which gets an app that may call itself."""

    def run(appkinetics_broker):
        async def main():
            async with appkinetics.aio.authorize(PROVIDER) as app:
                await asyncio.wait_for(test(app), 60)

        appkinetics_broker.register(PROVIDER, provides=[SERVICE])
        asyncio.run(main())

    return run


@with_app
async def test_handlers_run_concurrently_on_the_loops_own_thread(app):
    everyone = asyncio.Barrier(50)

    @app.provide(SERVICE)
    async def meet(request):
        await everyone.wait()
        return [request.params, threading.current_thread() is threading.main_thread()]

    await app.start_serving()
    replies = await asyncio.gather(*(app.call(PROVIDER, SERVICE, "meet", number) for number in range(50)))
    assert [reply.params for reply in replies] == [[number, True] for number in range(50)]


@with_app
async def test_cancelling_a_call_cancels_its_handler(app):
    started = asyncio.Event()
    cancelled = asyncio.Event()

    @app.provide(SERVICE)
    async def hang(request):
        started.set()
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    await app.start_serving()
    call = asyncio.create_task(app.call(PROVIDER, SERVICE, "hang", timeout=None))
    await started.wait()
    call.cancel()
    await cancelled.wait()
    with pytest.raises(TimeoutError):
        await app.call(PROVIDER, SERVICE, "hang", timeout=0.01)


@with_app
async def test_wait_for_an_event_that_is_cancelled_loses_none(app):
    heard = []
    async with app.subscribe("com.example.news") as events:
        for number in range(50):
            waiting = asyncio.create_task(anext(events))
            await app.publish("com.example.news", number)
            if not waiting.cancel():
                heard.append(waiting.result().params)
            await asyncio.wait([waiting])
        while len(heard) < 50:
            heard.append((await anext(events)).params)
    assert heard == list(range(50))


@with_app
async def test_two_tasks_can_share_a_subscription(app):
    async with app.subscribe("com.example.news") as events:
        readers = asyncio.gather(anext(events), anext(events))
        await app.run("publish", topic="com.example.news", events=[1, 2])
        assert [event.params for event in await readers] == [1, 2]


@with_app
async def test_files_and_sql(app):
    async with app.files.open("plan", "wb") as file:
        await file.write(b"one\ntwo")
    with pytest.raises(LookupError):
        async with app.files.open("plan", "wb") as file:
            await file.write(b"half")
            raise LookupError
    async with app.files.open("plan") as file:
        assert [await file.readline(), await file.read()] == [b"one\n", b"two"]
    assert [item.name for item in await app.files.items()] == ["plan"]

    async with app.files.database("count.db") as database:
        await database.execute("CREATE TABLE counter (n); INSERT INTO counter VALUES (0)")
        written = asyncio.Event()

        async def add(hangs):
            async with database.transaction():
                (row,) = await database.query("SELECT n FROM counter")
                await asyncio.gather(database.execute("UPDATE counter SET n = ?", [row["n"] + 1]))
                if hangs:
                    written.set()
                    await asyncio.Future()

        hanging = asyncio.create_task(add(True))
        await written.wait()
        others = asyncio.gather(*(add(False) for _ in range(10)))
        hanging.cancel()
        await others
        assert await database.query("SELECT n FROM counter") == [{"n": 10}]


@with_app
async def test_serving_ends_when_a_handler_closes_the_app(app):
    @app.provide(SERVICE)
    async def leave(request):
        await app.close(grace_period=600)

    await app.start_serving()
    async with appkinetics.aio.authorize(PROVIDER) as other:
        await asyncio.gather(app.serve(), other.call(PROVIDER, SERVICE, "leave"))
    with pytest.raises(appkinetics.Error, match="closed"):
        await app.call(PROVIDER, SERVICE, "leave")


def test_app_is_refused_on_another_loop(appkinetics_broker):
    async def opening():
        return await appkinetics.aio.authorize(PROVIDER)

    appkinetics_broker.register(PROVIDER)
    with asyncio.Runner() as first:
        app = first.run(opening())
        with pytest.raises(RuntimeError, match="event loop that authorized it"):
            asyncio.run(app.providers())
        first.run(app.close())
