"""The modules that `appkinetics service generate --language python` prints."""

import ast
import asyncio
import dataclasses
import importlib.util
import inspect
import json
import keyword
import pickle
import queue
import subprocess
import sys
import threading
import tokenize
import unicodedata
from contextlib import ExitStack
from pathlib import Path

import pytest

import appkinetics

CHECKOUT = Path(__file__).resolve().parents[2]
DEFINITIONS = CHECKOUT / "Tests/GeneratedServices"
SHELF = "com.example.shelf"
PROVIDER = "com.example.provider"
CONSUMER = "com.example.consumer"
# Only a test that has already failed waits this long.
PATIENCE = 30


@pytest.fixture
def generate(tmp_path, monkeypatch):
    """Imports the code of a definition, which is a file or the keys to add to a minimal one."""

    def generate(definition):
        if isinstance(definition, Path):
            text = definition.read_bytes()
        else:
            text = json.dumps({"service-id": "a.b", "version": "1"} | definition).encode()
        words = ["appkinetics", "service", "generate", "-", "--language", "python"]
        path = tmp_path / "generated.py"
        path.write_bytes(subprocess.run(words, input=text, stdout=subprocess.PIPE, check=True).stdout)
        spec = importlib.util.spec_from_file_location("generated", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "generated", module)
        spec.loader.exec_module(module)
        return module

    return generate


@pytest.fixture
def shelf(generate):
    return generate(DEFINITIONS / "shelf.service.json")


@pytest.fixture
def provider_app(appkinetics_broker):
    return appkinetics_broker.app(PROVIDER, provides=[f"{SHELF}@2.1"])


class Shelf:
    """What the shelf's provider does, whichever flavour it has."""

    def __init__(self, module):
        self.module = module
        self.announced = queue.Queue()
        self.stream_ended = threading.Event()

    def echo(self, book, request):
        return book.to_wire()

    def count(self, params, request):
        request.report_progress(0.5, "Counting")
        return self.module.Answer() if params.silently else 3

    def reverse(self, request):
        file = request.attachments[0]
        return self.module.Answer(file.name, [appkinetics.MemoryFile("reversed", file.read()[::-1])])

    def fail(self, code, request):
        if code == 1:
            raise self.module.NoSuchBookError()
        if code == -2:
            raise self.module.TheShelfIsFullError("No room", {"free": 0})
        if code == 3:
            raise self.module.TheShelfFellError()
        if code == 4:
            raise appkinetics.ServiceError(1, "From elsewhere", domain="com.example.other")

    def announce(self, text, request):
        self.announced.put((request.sender, text, request.expects_reply))

    def list(self, params, items, request):
        try:
            for item, attachments in self.items(params):
                items.send(item, attachments)
        finally:
            self.stream_ended.set()
        return "done"

    def items(self, params):
        for number in range(params.count):
            yield self.module.ListItem(number=number), [appkinetics.MemoryFile("page", b"1")] if number == 1 else []
        if params.fails:
            raise self.module.TheShelfFellError()


class AsyncShelf(Shelf):
    async def echo(self, book, request):
        return super().echo(book, request)

    async def count(self, params, request):
        return super().count(params, request)

    async def reverse(self, request):
        return super().reverse(request)

    async def fail(self, code, request):
        super().fail(code, request)

    async def announce(self, text, request):
        super().announce(text, request)

    async def list(self, params, items, request):
        try:
            for item, attachments in self.items(params):
                await items.send(item, attachments)
        finally:
            self.stream_ended.set()
        return "done"


class Blocking:
    """Both ends of the shelf. `run` takes what a method returns, so that one test can drive both flavours."""

    def __init__(self, broker, module, cleanup):
        self.provider = Shelf(module)
        app = broker.app(PROVIDER, provides=[f"{SHELF}@2.1"])
        module.provide(app, self.provider)
        app.start_serving()
        self.client = module.Client(broker.app(CONSUMER), PROVIDER)

    def run(self, result):
        return result

    def read(self, stream):
        return stream


class Asyncio:
    """The same on an event loop, which has a thread of its own so that it serves while the test waits."""

    def __init__(self, broker, module, cleanup):
        self.loop = asyncio.new_event_loop()
        cleanup.callback(self.loop.close)
        thread = threading.Thread(target=self.loop.run_forever)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(self.loop.call_soon_threadsafe, self.loop.stop)

        def authorize(bundle_id, provides):
            broker.register(bundle_id, provides=provides)
            app = self.run(appkinetics.aio.authorize(bundle_id))
            cleanup.callback(lambda: self.run(app.close()))
            return app

        self.provider = AsyncShelf(module)
        app = authorize(PROVIDER, [f"{SHELF}@2.1"])
        module.provide_async(app, self.provider)
        self.run(app.start_serving())
        self.client = module.AsyncClient(authorize(CONSUMER, []), PROVIDER)

    def run(self, awaitable):
        async def waiting():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(waiting(), self.loop).result(PATIENCE)

    def read(self, stream):
        while (element := self.run(anext(stream, None))) is not None:
            yield element


@pytest.fixture(params=[Blocking, Asyncio])
def ends(request, appkinetics_broker, shelf):
    with ExitStack() as cleanup:
        yield request.param(appkinetics_broker, shelf, cleanup)


def test_every_type_arrives_as_the_definition_spells_it(appkinetics_broker, shelf, ends):
    # With the definition added, the library checks all that the generated code sends.
    appkinetics_broker.command("service", "add", str(DEFINITIONS / "shelf.service.json"))
    book = shelf.Book(
        title="Emma",
        isbn=None,
        undeclared=[1],
        author=shelf.BookAuthor(name="Austen"),
        cover=b"\0\xff",
        due=None,
        edition=2,
        either="a",
        labels={"a": True},
        lent=False,
        pages=0,
        self_="me",
        shelves=[[1, None], []],
        state=shelf.BookState.WELL_READ,
        weight=2,
        x="odd",
        other_fields={"later": 1.5},
    )
    echoed = ends.run(ends.client.echo(book)).result
    assert echoed == {
        "title": "Emma",
        "isbn": None,
        "undeclared": [1],
        "author": {"name": "Austen"},
        "cover": b"\0\xff",
        "due": None,
        "edition": 2,
        "either": "a",
        "labels": {"a": True},
        "lent": False,
        "pages": 0,
        "self": "me",
        "shelves": [[1, None], []],
        "state": "WELL_READ",
        "weight": 2.0,
        '"\\(x)': "odd",
        "later": 1.5,
    }
    assert type(echoed["weight"]) is float
    assert shelf.Book.from_wire(echoed) == book


def test_call_has_a_result_progress_and_attachments(shelf, ends):
    progress = []
    assert ends.run(ends.client.count(on_progress=progress.append, timeout=PATIENCE)).result == 3.0
    assert progress == [appkinetics.Progress(0.5, "Counting")]

    reply = ends.run(ends.client.reverse(attachments=[appkinetics.MemoryFile("word", b"abc")]))
    assert reply.result == "word"
    assert [(file.name, file.read()) for file in reply.attachments] == [("reversed", b"cba")]


def test_null_reply_has_no_result(shelf, ends):
    reply = ends.run(ends.client.count(shelf.CountParameters(silently=True)))
    assert reply.result_if_any is None
    with pytest.raises(shelf.Mismatch, match="is missing from the reply"):
        _ = reply.result
    assert ends.run(ends.client.fail(0)).result is None


def test_method_that_never_replies_is_sent(ends):
    assert ends.run(ends.client.announce("Closing")) is None
    assert ends.provider.announced.get(timeout=PATIENCE) == (CONSUMER, "Closing", False)


def test_only_the_errors_that_a_method_lists_get_their_classes(shelf, ends):
    def error_of(code):
        with pytest.raises(appkinetics.ServiceError) as raised:
            ends.run(ends.client.fail(code))
        error = raised.value
        return type(error), error.code, error.message, error.user_info, error.delivered

    assert error_of(1) == (shelf.NoSuchBookError, 1, "No such book", {}, "yes")
    assert error_of(-2) == (shelf.TheShelfIsFullError, -2, "No room", {"free": 0}, "yes")
    assert error_of(3) == (appkinetics.ServiceError, 3, "The shelf fell", {}, "yes")
    assert error_of(4) == (appkinetics.ServiceError, 1, "From elsewhere", {}, "yes")


def test_stream_has_items_attachments_and_a_final_reply(shelf, ends):
    stream = ends.run(ends.client.list(shelf.ListParameters(count=2)))
    assert stream.reply is None
    assert list(ends.read(stream)) == [shelf.ListItem(number=0), shelf.ListItem(number=1)]
    assert stream.reply.result == "done"

    stream = ends.run(ends.client.list(shelf.ListParameters(count=2)))
    sizes = [(item.number, [file.size for file in files]) for item, files in ends.read(stream.with_attachments)]
    assert sizes == [(0, []), (1, [1])]


def test_stream_raises_its_error_after_its_items(shelf, ends):
    items = ends.read(ends.run(ends.client.list(shelf.ListParameters(count=1, fails=True))))
    assert next(items).number == 0
    with pytest.raises(shelf.TheShelfFellError):
        next(items)


def test_leaving_a_stream_ends_its_handler(shelf, ends):
    endless = shelf.ListParameters(count=1 << 60)

    async def leave():
        async with ends.client.list(endless) as stream:
            return stream, await anext(stream)

    # The stream is kept, so that only the end of its block can have stopped it.
    if isinstance(ends, Asyncio):
        stream, first = ends.run(leave())
    else:
        with ends.client.list(endless) as stream:
            first = next(stream)
    assert first.number == 0
    assert ends.provider.stream_ended.wait(PATIENCE)
    assert list(ends.read(stream)) == []


def test_provider_refuses_what_does_not_fit_and_takes_null_for_an_empty_object(ends):
    def call(method, params):
        return ends.run(ends.client.app.call(PROVIDER, SHELF, method, params, version="2.1")).params

    with pytest.raises(appkinetics.InvalidParams, match=r"does not fit count\. The value at \.silently must be a bool"):
        call("count", {"silently": 1})
    with pytest.raises(appkinetics.MethodNotFound):
        call("burn", None)
    assert call("count", None) == 3.0


def test_reply_or_item_that_does_not_fit_raises(appkinetics_broker, shelf, provider_app):
    @provider_app.provide(SHELF, "count", version="2.1")
    def count(request):
        return "three"

    @provider_app.provide(SHELF, "list", version="2.1")
    def items(request):
        yield {"number": True}

    provider_app.start_serving()
    client = shelf.Client(appkinetics_broker.app(CONSUMER), PROVIDER)
    with pytest.raises(shelf.Mismatch) as raised:
        client.count()
    assert str(raised.value) == (
        "The value must be a number. Check that both apps follow the same definition of com.example.shelf@2.1."
    )
    with pytest.raises(shelf.Mismatch, match=r"at \.number must be an integer"):
        list(client.list(shelf.ListParameters(count=1)))


def test_topic_gives_typed_events_and_drops_those_that_do_not_fit(appkinetics_broker, shelf, provider_app):
    topic = shelf.Topics.announced
    event = shelf.AnnouncedEvent(text="Open")
    with topic.subscribe(appkinetics_broker.app(CONSUMER), sender=PROVIDER) as events:
        provider_app.publish(topic.name, {"text": 1})
        assert topic.publish(provider_app, event).delivered == 1
        assert [next(events), next(events)] == [appkinetics.Dropped(1), shelf.Published(PROVIDER, event)]


def test_topic_works_with_asyncio(appkinetics_broker, shelf):
    appkinetics_broker.register(PROVIDER)
    appkinetics_broker.register(CONSUMER)
    topic = shelf.Topics.announced
    event = shelf.AnnouncedEvent(text="Open")

    async def exchange():
        async with (
            appkinetics.aio.authorize(PROVIDER) as publisher,
            appkinetics.aio.authorize(CONSUMER) as subscriber,
            topic.subscribe_async(subscriber) as events,
        ):
            await publisher.publish(topic.name, {})
            assert (await topic.publish_async(publisher, event)).delivered == 1
            return [await anext(events), await anext(events)]

    assert asyncio.run(exchange()) == [appkinetics.Dropped(1), shelf.Published(PROVIDER, event)]


def test_built_in_service_can_be_provided_and_called(appkinetics_broker, generate):
    greetings = generate(CHECKOUT / "ServiceDefinitions/greetings-1.0.0.json")

    class Forgetful(greetings.Provider):
        def greet_me(self, request):
            return f"Hello, {request.sender}"

    class Greeter(Forgetful):
        def send_files(self, request):
            return f"{len(request.attachments)} files"

    with pytest.raises(TypeError, match="send_files"):
        Forgetful()
    app = appkinetics_broker.app(PROVIDER, provides=[f"{greetings.SERVICE_ID}@{greetings.SERVICE_VERSION}"])
    greetings.provide(app, Greeter())
    app.start_serving()
    client = greetings.Client(appkinetics_broker.app(CONSUMER), PROVIDER)
    assert client.greet_me().result == f"Hello, {CONSUMER}"
    assert client.send_files().result == "0 files"
    assert inspect.getdoc(greetings.Client.greet_me) == "Replies with a greeting."


def test_field_that_is_left_out_differs_from_one_that_is_null(shelf):
    least = {"title": "", "isbn": None, "undeclared": None}
    book = shelf.Book.from_wire(least)
    assert (book.due, book.pages) == (shelf.ABSENT, None)
    assert book.to_wire() == least
    assert shelf.Book.from_wire(least | {"due": None}).due is None


@pytest.mark.parametrize(
    ("fields", "path", "problem"),
    [
        ({}, ".undeclared", "is missing"),
        ({"undeclared": 1, "pages": None}, ".pages", "must be an integer"),
        ({"undeclared": 1, "weight": True}, ".weight", "must be a number"),
        ({"undeclared": 1, "cover": "text"}, ".cover", "must be bytes"),
        ({"undeclared": 1, "labels": []}, ".labels", "must be an object"),
        ({"undeclared": 1, "shelves": [[], [1, 1.0]]}, ".shelves[1][1]", "must be an integer"),
        ({"undeclared": 1, "state": "NEW"}, ".state", "is not one of the definition's choices"),
        ({"undeclared": 1, "author": {"age": 1}}, ".author", "has a field that the definition does not allow"),
    ],
)
def test_mismatch_says_where_and_what(shelf, fields, path, problem):
    with pytest.raises(shelf.Mismatch) as raised:
        shelf.Book.from_wire({"title": "", "isbn": None} | fields)
    assert (raised.value.path, raised.value.problem) == (path, problem)


def test_errors_survive_pickling(shelf):
    for error in shelf.TheShelfIsFullError("No room", {"free": 0}), shelf.Mismatch("is missing", ".a"):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_methods_share_the_class_of_an_equal_error(generate):
    module = generate({"methods": {"a": {"errors": {"1": "Gone"}}, "b": {"errors": {"1": "Gone", "2": "Gone"}}}})
    classes = {kind.__name__: kind.code for kind in module.DeclaredError.__subclasses__()}
    assert classes == {"GoneError": 1, "GoneError_2": 2}


@pytest.mark.parametrize("path", sorted(DEFINITIONS.rglob("*.service.json")), ids=lambda path: path.name)
def test_module_uses_only_public_names_and_no_any(generate, path):
    tree = ast.parse(Path(generate(path).__file__).read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("appkinetics", "appkinetics.aio"):
            assert node.attr in sys.modules[ast.unparse(node.value)].__all__
        if isinstance(node, ast.ImportFrom) and node.module.startswith("appkinetics"):
            assert {alias.name for alias in node.names} <= set(sys.modules[node.module].__all__)
        if isinstance(node, ast.Name):
            assert node.id != "Any"


def record_and_choice(generate, names):
    parameters = {"title": "Record", "type": "object", "required": names, "additionalProperties": False}
    module = generate({"methods": {"m": {"parameters": parameters, "result": {"title": "Choice", "enum": names}}}})
    wire = {name: number for number, name in enumerate(names)}
    assert module.Record.from_wire(wire).to_wire() == wire
    assert [choice.value for choice in module.Choice] == names
    return [field.name for field in dataclasses.fields(module.Record)], [choice.name for choice in module.Choice]


def test_names_become_distinct_identifiers(generate):
    expected = {
        "a-b": ("a_b_2", "A_B"),
        "a_b": ("a_b", "A_B_2"),
        "readURLList": ("read_url_list", "READ_URL_LIST"),
        "class": ("class_", "CLASS"),
        "match": ("match", "MATCH"),
        "list": ("list", "LIST"),
        "self": ("self_", "SELF"),
        "mro": ("mro_", "MRO"),
        "to_wire": ("to_wire_", "TO_WIRE"),
        "__init__": ("init", "INIT"),
        "_missing_": ("missing", "MISSING"),
        "3d": ("n3d", "N3D"),
        "+": ("plus_sign", "PLUS_SIGN"),
        "": ("unnamed", "UNNAMED"),
        "Größe": ("größe", "GRÖSSE"),
        "fi": ("fi", "FI"),
        "\N{LATIN SMALL LIGATURE FI}": ("ufb01", "UFB01"),
    }
    assert list(zip(*record_and_choice(generate, list(expected)), strict=True)) == list(expected.values())


def test_keywords_and_letters_that_python_takes_for_others_stay_apart(generate):
    letters = ["\N{MICRO SIGN}", "ſ", "ª", "ｉｆ", "ℂ", "ϴ", "ǆ", "ŉ", "a\N{KATAKANA MIDDLE DOT}b", "ɤ", "\U00011f04"]
    normalized = [unicodedata.normalize("NFKC", letter) for letter in letters]
    names = sorted({*keyword.kwlist, *keyword.softkwlist, *dir(type), *letters, *normalized})
    fields, choices = record_and_choice(generate, names)
    assert len(fields) == len(choices) == len(names)


def test_awkward_names_reach_the_provider(appkinetics_broker, generate):
    awkward = generate(DEFINITIONS / "awkward.service.json")
    app = appkinetics_broker.app(PROVIDER, provides=[f"{awkward.SERVICE_ID}@{awkward.SERVICE_VERSION}"])

    @app.provide(awkward.SERVICE_ID, version=awkward.SERVICE_VERSION)
    def answer(request):
        return "a-b" if request.method == "self" else [request.method, request.params]

    app.start_serving()
    client = awkward.Client(appkinetics_broker.app(CONSUMER), PROVIDER)
    assert client.self_().result is awkward.String.A_B
    assert [client.init(choice).result for choice in awkward.Type] == [["init", choice] for choice in awkward.Type]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('"""; raise SystemExit; """', None),
        ('""""" and "', None),
        ("\\N{oops} \\x \\", None),
        ("coding: utf-7 +AAo-raise SystemExit", None),
        ("# mypy: ignore-errors\n# type: ignore", None),
        ("a\rb\u2028c", "a\nb\nc"),
        ("a\0b\u202ec\u200fd", "a\\u0000b\\u202ecd"),
    ],
)
def test_text_stays_text(generate, text, shown):
    method = {"description": text, "errors": {"1": text}, "parameters": {"title": "Choice", "enum": [text]}}
    module = generate({"description": text, "methods": {"m": method}})
    [error] = module.DeclaredError.__subclasses__()
    for documented in module, module.Provider.m, error:
        assert inspect.getdoc(documented).rstrip() == (shown or text)
    assert error().message == text
    assert list(module.Choice) == [text]

    with tokenize.open(module.__file__) as file:
        assert file.encoding == "utf-8"
        lines = file.read().split("\n")
    assert all(line.isprintable() for line in lines)
    assert not any(line.lstrip().startswith(("# mypy", "# type")) for line in lines)
