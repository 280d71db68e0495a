import csv
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import appkinetics


@pytest.fixture
def files(consumer):
    return consumer.files


def test_whole_files_and_folders(files, tmp_path):
    files.write("a/one", "é")
    files.make_folder("b")
    files.copy("a/one", "b/two")
    files.move("b/two", "a/three")
    files.remove("b")
    assert [(item.name, item.size, item.is_folder) for item in files.items("a")] == [
        ("one", 2, False),
        ("three", 2, False),
    ]
    assert abs(files.item("a/one").modified - datetime.now(UTC)) < timedelta(hours=1)
    assert files.item("b") is None
    files.export(files.attachment("a/three"), tmp_path / "out")
    files.import_file(tmp_path / "out", "back")
    assert files.read("back") == "é".encode()


def test_file_past_the_limit_on_parameters_is_written_and_read(files):
    data = bytes(range(256)) * (70 << 10)
    files.write("whole", data)
    with files.open("parts", "wb") as file:
        file.write(data)
    assert files.read("whole") == data
    assert files.read("parts") == data


def test_file_objects_work_with_the_standard_library(files):
    with files.open("table.csv", "w", newline="") as file:
        csv.writer(file).writerows([["é", "a\nb"], ["1", "2"]])
    with files.open("table.csv", newline="") as file:
        assert list(csv.reader(file)) == [["é", "a\nb"], ["1", "2"]]
    with files.open("pack.zip", "wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("inner", "text")
    with files.open("pack.zip", "rb") as file, zipfile.ZipFile(file) as archive:
        assert archive.read("inner") == b"text"


@pytest.mark.parametrize(("mode", "half"), [("w", "half"), ("wb", b"half")])
def test_exception_while_writing_leaves_the_old_file(files, mode, half):
    files.write("plan", "old")
    with pytest.raises(KeyboardInterrupt), files.open("plan", mode) as file:
        file.write(half)
        file.flush()
        assert files.read("plan") == b"old"
        file.write(half)
        raise KeyboardInterrupt
    del file
    assert files.read("plan") == b"old"


@pytest.mark.parametrize(("mode", "half"), [("w", "half"), ("wb", b"half")])
def test_draft_that_is_never_closed_leaves_the_old_file(files, mode, half):
    files.write("plan", "old")
    file = files.open("plan", mode)
    file.write(half)
    with pytest.warns(RuntimeWarning, match="never closed"):
        del file
    assert files.read("plan") == b"old"


def test_only_the_with_block_decides_when_a_wrapper_closes_the_file(files):
    with files.open("plan", "wb") as file, io.TextIOWrapper(file) as text:
        text.write("old")
    with pytest.raises(LookupError), files.open("plan", "wb") as file, io.TextIOWrapper(file) as text:
        text.write("half")
        raise LookupError
    assert files.read("plan") == b"old"


@pytest.mark.parametrize(("mode", "part"), [("w", "new"), ("wb", b"new")])
def test_closing_stores_the_file_unless_its_last_write_is_interrupted(files, monkeypatch, mode, part):
    def interrupt(*_):
        raise KeyboardInterrupt

    file = files.open("plan", mode)
    file.write(part)
    file.close()
    assert file.closed
    file = files.open("plan", mode)
    file.write(part * 2)
    monkeypatch.setattr(type(file.draft), "write", interrupt)
    with pytest.raises(KeyboardInterrupt):
        file.close()
    file.close()
    assert files.read("plan") == b"new"


def test_draft_with_a_part_missing_is_not_stored(consumer):
    draft = consumer.run("draft.open", path="plan")
    consumer.run("draft.write", data="a", **draft)
    with pytest.raises(appkinetics.Error, match="not stored"):
        consumer.run("draft.commit", size=2, **draft)
    assert consumer.files.item("plan") is None


def test_wrong_encoding_leaves_the_old_file(files):
    files.write("plan", "old")
    with pytest.raises(LookupError):
        files.open("plan", "w", encoding="nonsense")
    assert files.read("plan") == b"old"


def test_appending_and_updating(files):
    for line in "one\n", "two\n":
        with files.open("log", "a") as file:
            file.write(line)
    with files.open("log", "r+b") as file:
        assert file.read(4) == b"one\n"
        file.write(b"T")
        file.seek(-1, io.SEEK_END)
        file.truncate()
    assert files.read("log") == b"one\nTwo"
    with pytest.raises(ValueError, match="mode"):
        files.open("log", "x")
    with pytest.raises(appkinetics.FileNotFound):
        files.open("absent", "r+")


def test_sql_keeps_types_and_users_text(files):
    with files.database("notes.db") as database:
        database.execute("CREATE TABLE notes (title, body); CREATE TABLE other (a)")
        database.execute("INSERT INTO notes VALUES (?, ?), (?, ?)", ["'; DROP TABLE notes; --", b"\0", 1.0, None])
        rows = database.query("SELECT * FROM notes")
        assert repr(rows) == repr([{"title": "'; DROP TABLE notes; --", "body": b"\0"}, {"title": 1.0, "body": None}])
        with pytest.raises(ValueError, match="AS"):
            database.query("SELECT 1 a, 2 a")
        with pytest.raises(appkinetics.Error, match="no such table"):
            database.query("SELECT * FROM absent")
    with pytest.raises(appkinetics.Error, match="released"):
        database.query("SELECT 1")


def test_transactions_are_whole_and_threads_keep_out_of_each_others(files):
    database = files.database("count.db")
    database.execute("CREATE TABLE counter (n); INSERT INTO counter VALUES (0)")

    def add(keeps):
        with database.transaction():
            (row,) = database.query("SELECT n FROM counter")
            database.execute("UPDATE counter SET n = ?", [row["n"] + 1])
            if not keeps:
                with database.transaction():
                    pass

    with ThreadPoolExecutor(8) as pool:
        failures = [done.exception() for done in [pool.submit(add, number % 2) for number in range(20)]]
    assert sum(isinstance(failure, RuntimeError) for failure in failures) == 10
    assert database.query("SELECT n FROM counter") == [{"n": 10}]


def test_nothing_is_kept_of_a_transaction_that_sqlite_has_rolled_back(files):
    database = files.database("rows.db")
    database.execute("CREATE TABLE rows (n UNIQUE)")
    with pytest.raises(appkinetics.Error, match="Begin it again"), database.transaction():
        database.execute("INSERT INTO rows VALUES (1)")
        with pytest.raises(appkinetics.Error, match="UNIQUE"):
            database.execute("INSERT OR ROLLBACK INTO rows VALUES (1)")
        database.execute("INSERT INTO rows VALUES (2)")
    assert database.query("SELECT n FROM rows") == []


def test_closing_the_app_ends_its_open_transaction(appkinetics_broker, consumer):
    database = consumer.files.database("rows.db")
    database.execute("BEGIN IMMEDIATE; CREATE TABLE rows (n)")
    consumer.close()
    other = appkinetics_broker.app(consumer.bundle_id).files.database("rows.db")
    other.execute("CREATE TABLE rows (m)")
    assert other.query("SELECT m FROM rows") == []
