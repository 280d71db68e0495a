"""What is Python's own about calls and handlers. The conformance suite has what all languages share."""

import enum
import io
import pickle
import queue
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import PROVIDER, SERVICE

import appkinetics


@pytest.fixture
def call(consumer):
    return lambda method, params=None, **options: consumer.call(PROVIDER, SERVICE, method, params, **options)


@pytest.fixture
def echo(provider, call):
    provider.provide(SERVICE)(lambda request: appkinetics.Answer(request.params, request.attachments))
    provider.start_serving()
    return lambda params=None, **options: call("echo", params, **options)


def test_relatives_of_native_values_are_sent_as_those(echo):
    number = enum.IntEnum("Number", {"ONE": 1})
    sent = (number.ONE, bytearray(b"a"), memoryview(b"b"), range(2), OrderedDict(b=True, a=()))
    assert repr(echo(sent).params) == "[1, b'a', b'b', [0, 1], {'a': [], 'b': True}]"
    assert echo({"$base64": "AA=="}).params == {"$base64": "AA=="}


def test_what_cannot_be_sent_is_refused_with_its_cause(echo, consumer):
    cycle = []
    cycle += [cycle, cycle]
    cases = [
        ([{1}], TypeError, "A set cannot be sent"),
        ({1: 2}, TypeError, "Keys must be strings"),
        (1 << 63, OverflowError, "64 signed bits"),
        ("\ud800", UnicodeEncodeError, "surrogates"),
        (cycle, ValueError, "contains itself"),
        ({"\u00e9": 1, "e\u0301": 2}, appkinetics.Error, "Unicode form"),
        (b"x" * (17 << 20), appkinetics.Error, "attachment"),
    ]
    for params, kind, cause in cases:
        with pytest.raises(kind, match=cause):
            echo(params)
    with pytest.raises(ValueError, match="null character"):
        consumer.call(PROVIDER + "\0.other", SERVICE, "echo")
    with pytest.raises(TypeError, match="'timeot' is not an option"):
        echo(timeot=1)
    with pytest.raises(ValueError, match="give None"):
        echo(timeout=0)
    with pytest.raises(TypeError, match="pathlib.Path"):
        echo(attachments=["notes.txt"])
    assert echo(1, timeout=None).params == 1


def test_each_kind_of_attachment_arrives_and_outlives_its_reply(echo, consumer, tmp_path):
    (tmp_path / "plain").write_bytes(b"one")
    consumer.files.write("folder/secure", b"two")
    sent = [
        tmp_path / "plain",
        consumer.files.attachment("folder/secure"),
        appkinetics.MemoryFile("bytes", b"three"),
        appkinetics.MemoryFile("object", io.BytesIO(b"line\nrest")),
    ]
    back = echo(attachments=sent).attachments
    assert [(file.name, file.read()) for file in back[:3]] == [
        ("plain", b"one"),
        ("secure", b"two"),
        ("bytes", b"three"),
    ]
    with back[3].open() as file:
        del back
        assert file.readline() == b"line\n"
        file.seek(-2, io.SEEK_END)
        assert file.read() == b"st"


def test_attachments_that_are_dropped_give_back_their_handles(echo, consumer):
    consumer.files.write("a", b"b")
    for _ in range(4):
        assert len(echo(attachments=[consumer.files.attachment("a")] * 150).attachments) == 150
    assert consumer.files.read("a") == b"b"


def test_attachment_can_be_kept_after_its_request_is_answered(provider, call):
    kept = queue.Queue()
    provider.provide(SERVICE)(lambda request: kept.put(request.attachments[0]))
    provider.start_serving()
    call("keep", attachments=[appkinetics.MemoryFile("a", b"b")])
    call("keep", attachments=[appkinetics.MemoryFile("c", b"d")])
    assert kept.get().read() == b"b"


def test_exception_in_a_handler_is_logged_and_its_text_stays_private(provider, call, caplog):
    provider.provide(SERVICE, "broken")(lambda request: {}["the secret"])
    provider.provide(SERVICE, "private")(lambda request: provider.files.read("secret.txt"))
    provider.provide(SERVICE, "unsendable")(lambda request: {1, 2})

    @provider.provide(SERVICE, "worse")
    def worse(request):
        raise appkinetics.ServiceError(1, "No.", {"what": object()})

    provider.start_serving()
    for method, kind in (
        ("broken", "KeyError"),
        ("private", "FileNotFound"),
        ("unsendable", "TypeError"),
        ("worse", "TypeError"),
    ):
        with pytest.raises(appkinetics.Error, match=kind) as caught:
            call(method)
        assert (caught.value.name, caught.value.delivered) == ("general", "yes")
        assert "secret" not in str(caught.value)
    assert "the secret" in caplog.text


def test_errors_have_their_classes_and_survive_pickling(provider, consumer, call):
    @provider.provide(SERVICE, "picky")
    def picky(request):
        raise appkinetics.InvalidParams(ValueError("Not that."))

    @provider.provide(SERVICE, "own")
    def own(request):
        raise appkinetics.ServiceError(-32601, "Mine.", {"a": 1})

    provider.start_serving()
    with pytest.raises(appkinetics.InvalidParams, match="^Not that.$"):
        call("picky")
    with pytest.raises(appkinetics.MethodNotFound, match="other"):
        call("other")
    with pytest.raises(FileNotFoundError) as missing:
        consumer.files.read("absent")
    with pytest.raises(appkinetics.ServiceError) as caught:
        call("own")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.code, copy.domain, copy.user_info, copy.delivered, str(copy)) == (
        -32601,
        SERVICE,
        {"a": 1},
        "yes",
        "Mine.",
    )
    assert str(pickle.loads(pickle.dumps(missing.value))) == str(missing.value)


def test_one_thread_runs_all_handlers_so_ten_concurrent_increments_make_ten(provider, call):
    threads = set()

    @provider.provide(SERVICE, "add")
    def add(request):
        threads.add(threading.current_thread())
        provider.files.write("count", str(int(provider.files.read("count")) + 1))

    provider.files.write("count", "0")
    provider.start_serving()
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(call, ["add"] * 10))
    assert provider.files.read("count") == b"10"
    assert [thread.name for thread in threads] == ["appkinetics-handler"]


def test_caller_cannot_have_a_plain_handler_run_concurrently(provider, consumer):
    provider.provide(SERVICE)(lambda request: threading.current_thread().name)
    provider.start_serving()
    stream = consumer.stream(PROVIDER, SERVICE, "name")
    assert list(stream) == []
    assert stream.reply.params == "appkinetics-handler"


def test_one_caller_gets_only_its_share_of_threads(appkinetics_broker, provider, consumer):
    released = threading.Event()
    provider.provide(SERVICE, streams=True)(lambda request: request.send_item(1) or released.wait(60))
    provider.start_serving()
    for _ in range(64):
        assert next(consumer.stream(PROVIDER, SERVICE, "stay")).params == 1
    with pytest.raises(appkinetics.LimitExceeded):
        next(consumer.stream(PROVIDER, SERVICE, "stay"))
    assert next(appkinetics_broker.app("com.example.other").stream(PROVIDER, SERVICE, "stay")).params == 1
    released.set()


def test_endless_stream_holds_up_no_call_and_ends_when_it_is_dropped(provider, consumer, call):
    ended = threading.Event()
    provider.provide(SERVICE, "ping")(lambda request: "pong")

    @provider.provide(SERVICE, "endless")
    def endless(request):
        request.report_progress(0.25, "started")
        try:
            while True:
                yield b"x" * 10_000
        finally:
            ended.set()

    provider.start_serving()
    notes = []
    for _ in consumer.stream(PROVIDER, SERVICE, "endless", on_progress=notes.append):
        assert call("ping").params == "pong"
        if notes:
            break
    assert notes == [appkinetics.Progress(0.25, "started")]
    assert ended.wait(60)
    with pytest.raises(appkinetics.Error, match="stream"):
        call("endless")


def test_closing_answers_the_requests_that_were_taken(provider, consumer):
    seen = []
    provider.provide(SERVICE)(lambda request: seen.append(request.params))
    provider.start_serving(threads=0)
    for number in range(3):
        consumer.send(PROVIDER, SERVICE, "note", number)
    provider.close(grace_period=600)
    assert seen == [0, 1, 2]


def test_handler_can_close_its_app_and_still_reply(provider, call):
    provider.provide(SERVICE)(lambda request: provider.close(grace_period=600) or "bye")
    provider.start_serving(threads=0)
    with ThreadPoolExecutor() as pool:
        serving = pool.submit(provider.serve)
        assert call("quit").params == "bye"
        assert serving.result() is None


def test_serving_ends_with_the_reason_when_the_app_is_wiped(appkinetics_broker, provider):
    provider.provide(SERVICE)(print)
    events = provider.events()
    assert next(events).kind == "authorized"
    appkinetics_broker.command("app", "wipe", PROVIDER, "--yes")
    assert [event.reason.name for event in events if event.kind == "notAuthorized"] == ["wiped"]
    with pytest.raises(appkinetics.Error) as caught:
        provider.serve()
    assert caught.value.name == "wiped"


def test_discovery_and_a_restart(appkinetics_broker, echo, consumer):
    appkinetics_broker.restart()
    assert consumer.providers(SERVICE) == [appkinetics.Provider(PROVIDER, PROVIDER, [(SERVICE, "1.0.0.0")], False)]
    assert echo(1).params == 1


def test_wrong_handlers_are_refused_at_once(provider):
    async def later(request):
        pass

    with pytest.raises(TypeError, match="appkinetics.aio"):
        provider.provide(SERVICE)(later)
    provider.provide(SERVICE, "m")(print)
    with pytest.raises(ValueError, match="has a handler already"):
        provider.provide(SERVICE, "m")(print)
