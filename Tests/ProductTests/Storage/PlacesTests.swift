import AppKinetics
import KineticsSystem
import TestSupport
import XCTest

/// Links, other data folders and unusual file systems.
final class PlacesTests: PasswordTestCase {
    private var container: String { world.home.container(of: consumer) }

    func testLinkToAnotherDiskStandsForWhatItNames() throws {
        let disk = try Files.makeTemporaryFolder(in: "/dev/shm", prefix: "ak-test-")
        addTeardownBlock { try Files.remove(disk) }
        for place in [container + "/files", container, world.home.containers] {
            try world.shell("mv \(place) \(disk)/moved; ln -s \(disk)/moved \(place); echo mine >\(disk)/moved/.mine")
            try world.cli("files", "--as", consumer, "put", "-", "folder/new", input: "added")
            try world.cli("backup", "copy")
            let there: [String: String?] = ["APPKINETICS_HOME": nil]
            let read = "appkinetics restore copy >&2; appkinetics files --as \(consumer) get folder/new"
            XCTAssertEqual(try world.cli("run", "--", "sh", "-ec", read, variables: there).output, "added", place)
            try world.cli("files", "--as", consumer, "rm", "folder", "--recursive")

            try world.shell("mv \(disk)/moved \(disk)/unmounted")
            try expectRefusal("backup", "copy", is: "damaged", saying: "Mount its disk")
            assertContains(try world.attempt(["doctor"]).output, "which is not there")
            try world.shell("mv \(disk)/unmounted \(disk)/moved")

            try world.cli("app", "wipe", consumer, "--yes")
            XCTAssertEqual(try world.files(under: disk), [disk + "/moved/.mine"], place)
            guard place != world.home.containers else { break }
            try Files.remove(disk + "/moved")
            try world.activate(consumer)
            try world.cli("files", "--as", consumer, "put", "-", "note", input: "kept")
        }
        // The containers stay on their disk through a reset and a restore.
        try world.cli("reset", "--yes")
        try world.cli("restore", "copy")
        try assertNoteOpens()
        XCTAssertTrue(Files.exists("\(disk)/moved/\(consumer)/key"))
    }

    func testLinkedKeyringRegistryAndTargetsStayLinks() throws {
        try world.stopBroker()
        try world.shell(
            """
            mkdir stick; for name in keyring registry.db; do mv home/data/$name stick; ln -s ../../stick/$name home/data; done
            echo old >stick/export; ln -s stick/export stick/backup .
            """)
        try world.startBroker(development: false)
        try world.cli("passwd")
        try world.cli("files", "--as", consumer, "get", "note", "export", "--force")
        try world.cli("backup", "backup")
        try world.shell(
            """
            for link in home/data/keyring home/data/registry.db export backup; do test -L $link; done
            cmp stick/keyring home/data/keyring.copy; test "$(cat stick/export)" = kept; test -s stick/backup
            """)
    }

    func testConfinedAppsLinkLeadsNeitherBackupNorWipeToOthersFiles() throws {
        try world.addApp(provider, "--confined")
        try world.shell("ln -s \(container)/files \(world.home.container(of: provider))/files")
        try expectRefusal("backup", "copy", is: "damaged", saying: "is a link")
        assertContains(try world.attempt(["doctor"]).output, "is a link")
        try world.cli("app", "remove", provider)
        try expectRefusal("backup", "copy", is: "damaged", saying: "is a link")
        try expectRefusal("app", "remove", provider, "--wipe", is: "notAllowed", saying: container + "/files")
        XCTAssertFalse(Files.exists(world.home.container(of: provider)))
        try assertNoteOpens()
    }

    func testAppThatKeepsItsFilesLockedCannotHoldUpABackupForGood() throws {
        let staging = try Files.openFolder(container + "/staging")
        try staging.locked(exclusively: true) {
            try expectRefusal("backup", "copy", is: "timedOut", saying: "\(consumer) has kept its files locked")
        }
        try world.shell("rm \(container)/key; mkfifo \(container)/key")
        try expectRefusal("backup", "copy", is: "damaged", saying: "its key is missing or damaged")
        try world.cli("app", "wipe", consumer, "--yes")
    }

    func testEmptyMountPointIsNotTakenForAnEmptyStore() throws {
        try world.shell("mv \(container)/files unmounted; mkdir mount; ln -s $PWD/mount \(container)/files")
        try expectRefusal("files", "--as", consumer, "put", "-", "new", is: "damaged", saying: "mount that")
        try expectRefusal("backup", "copy", is: "damaged", saying: "not mounted")
        XCTAssertEqual(try Files.list(world.folder + "/mount"), [])
        XCTAssertFalse(try world.attempt(["doctor"]).output.contains("wipe"))
        try expectRefusal("app", "wipe", consumer, "--yes", is: "ioError", saying: "its files were not found")
        XCTAssertFalse(Files.exists(container))
    }

    func testClientsUseTheBrokersFolderAndBringOverWhatIsInTheirOwn() async throws {
        let disk = try Files.makeTemporaryFolder(in: "/dev/shm", prefix: "ak-test-")
        addTeardownBlock { try Files.remove(disk) }
        for isOtherDisk in [false, true] {
            try await replaceWorld(with: World())
            let own = (isOtherDisk ? disk : world.folder) + "/own"
            let served = world.folder + "/.local/share/appkinetics/containers"
            world.environment["APPKINETICS_HOME"] = nil
            world.environment["XDG_RUNTIME_DIR"] = try Files.makeTemporaryFolder(in: disk, prefix: "run-")
            try world.startBroker(development: false)
            world.environment["XDG_DATA_HOME"] = own
            for app in [consumer, provider] {
                try world.addApp(app)
                try world.cli("files", "--as", app, "put", "-", "note", input: "kept")
            }
            XCTAssertEqual(try Files.list(served), [consumer, provider])

            // Release 0.1.0 put them here.
            try world.shell("mkdir -p \(own)/appkinetics/containers; mv \(served)/* \(own)/appkinetics/containers")
            assertContains(try world.attempt(["doctor"], variables: ["XDG_DATA_HOME": nil]).output, "XDG_DATA_HOME")
            assertContains(try world.cli("app", "wipe", provider, "--yes").errors, "Brought the container")
            XCTAssertEqual(try world.shell("find \(own) \(served) -path '*\(provider)*'").output, "")
            try assertNoteOpens()
            try assertNoteOpens(variables: ["XDG_DATA_HOME": nil])
            XCTAssertTrue(Files.exists("\(own)/appkinetics/containers/\(consumer)/key"), "An older app finds it.")
            try world.cli("reset", "--yes")
            try world.activate(consumer)
            XCTAssertEqual(try world.cli("files", "--as", consumer, "ls").output, "")
        }
    }

    func testHomeWorksUnderAUmaskThatShutsOutTheOwner() throws {
        let script = """
            appkinetics app register --bundle-id a.b --provides a.b -- cat
            appkinetics access-key issue a.b --user a@b | appkinetics activate --as a.b --user a@b
            echo one | appkinetics files --as a.b put - folder/note
            echo two | appkinetics files --as a.b put - folder/note
            appkinetics call --as a.b a.b any 1; appkinetics backup copy; appkinetics reset --yes; appkinetics restore copy
            appkinetics doctor
            """
        try world.shell("umask 277; appkinetics run --home strict -- sh -ec \(script.shellWord)")
        let output = try world.cli(
            "run", "--home", "strict", "--", "appkinetics", "files", "--as", "a.b", "get", "folder/note")
        XCTAssertEqual(output.output, "two\n")
    }

    func testSQLAndFilesWorkWhereLocksMeetAndNamesAreShort() async throws {
        try world.shell("cc -shared -fPIC -o other.so \(Checkout.root)/Tests/Programs/Preloads/other-file-system.c")
        let there: [String: String?] = ["LD_PRELOAD": world.folder + "/other.so"]
        try world.cli("app", "register", "--bundle-id", consumer, "--exec", World.program("sql-writer"))
        let files = try await world.open(consumer).files
        for mode in ["DELETE", "WAL"] {
            let made = try await files.database(at: mode)
            try await made.execute("PRAGMA journal_mode = \(mode); CREATE TABLE rows (batch, body)")
            await made.close()
            let writers = try (0..<2).map { _ in try world.start(["sql-writer", mode, "30"], variables: there) }
            for writer in writers { _ = try writer.readLine() }
            try world.cli("backup", "copy", variables: there)
            for writer in writers { _ = try World.succeeded(writer.finish(), ["sql-writer"]) }
            let database = try await files.database(at: mode)
            expect(try await database.query("SELECT count(*) FROM rows")[0][0], 1200)
            await database.close()
        }
        for length in [64, 161, 255] {
            let name = String(repeating: "n", count: length)
            try world.cli("files", "--as", consumer, "put", "-", name, input: "fits", variables: there)
            try world.cli("files", "--as", consumer, "get", name, "out-\(length)", variables: there)
            XCTAssertEqual(try world.read("out-\(length)"), Array("fits".utf8))
        }
        try expectRefusal(
            "files", "--as", consumer, "put", "-", String(repeating: "n", count: 65), variables: there,
            is: "invalidPath",
            saying: "65 to 160 bytes")
        XCTAssertEqual(try world.files(under: world.folder).filter { $0.contains("/.partial-") }, [])
    }

    func testSyncToolsCopyIsNamedAndTheSoundFilesAreListed() throws {
        let stored = try XCTUnwrap(world.files(under: container + "/files").first { !Path.name(of: $0).hasPrefix(".") })
        let strays = [" (conflicted copy)", "-LAPTOP", ".sync-conflict-20300101"].map { stored + $0 }
        for stray in strays { try Files.replace(stray, with: world.read(stored)) }
        let listing = try world.cli("files", "--as", consumer, "ls", "--json")
        XCTAssertEqual(try listing.json.array?.map { $0["path"] }, ["note"])
        let doctor = try world.attempt(["doctor"]).output
        for stray in strays {
            assertContains(listing.errors, Path.name(of: stray))
            assertContains(doctor, Path.name(of: stray))
        }
    }

    func testTreeOfAnyDepthInTheInboxIsRemoved() throws {
        let nest = "d/" + String(repeating: "d/", count: 499)
        let handler = try world.script(
            "burrow",
            "cd $APPKINETICS_INBOX; for i in 1 2 3; do mkdir -p \(nest); cd -P \(nest); done; echo secret >plain; echo 7"
        )
        try world.addApp(provider, "--provides", testService)
        try world.start(["sh", "-c", "ulimit -n 1024; exec appkinetics serve --as \(provider) -- \(handler)"])
            .awaitLine("ready")
        XCTAssertEqual(try world.cli("call", "--as", consumer, testService, "any").output, "7\n")
        XCTAssertEqual(try world.shell("find \(world.home.volatileFolder())/work -name d -prune").output, "")
    }
}
