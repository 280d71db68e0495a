import AppKinetics
import KineticsSystem
import XCTest

/// What a sandboxed app leaves where it can write harms nothing outside.
final class SandboxLeavingsTests: SandboxTestCase {
    /// Folders far deeper than a path can be long, and many files.
    private let hugeTree: String = """
        python3 -c '
        import os
        for n in range(3000): open(str(n), "w")
        for _ in range(3000): os.mkdir("deep"); os.chdir("deep")'
        """

    private var victim: String { world.folder + "/victim" }

    override func setUp() async throws {
        try await super.setUp()
        // A store would take these for its own.
        for name in ["diary", ".partial-1", "wal-index-1"] { try world.write("victim/" + name, "dear".utf8) }
        try world.write("victim/.id", randomBytes(16))
    }

    private func assertVictimIsWhole(line: UInt = #line) throws {
        XCTAssertEqual(try Files.list(victim), [".id", ".partial-1", "diary", "wal-index-1"], line: line)
        XCTAssertEqual(try world.read("victim/diary"), Array("dear".utf8), line: line)
        try assertNoteOpens(line: line)
    }

    private func addShellWithAFile() throws {
        try addShell()
        try world.cli("files", "--as", boxed, "put", "-", "own", input: "its own")
    }

    func testFilesFollowsNoLinkAndWaitsOnNoPipe() throws {
        try addShellWithAFile()
        let other = world.home.container(of: consumer)
        let replacements: KeyValuePairs<String, String> = [
            "staging": "ln -s \(victim)", "files": "ln -s \(victim)", "files/.id": "ln -s \(victim)/.id",
            "key": "ln -s \(other)/key",
            "identity": "ln -s \(other)/identity", "staging": "mkfifo", "files/.id": "mkfifo", "key": "mkfifo",
        ]
        for (name, replace) in replacements {
            try runInside("cd \(container); mv \(name) kept; \(replace) \(name)")
            let ending = try world.attempt(["files", "--as", boxed, "put", "-", "new", "--json"], input: "new")
            XCTAssertEqual(ending.code, 1, "\(replace) \(name)")
            assertContains(ending.errors, name.hasSuffix(".id") ? "container" : name)
            try runInside("cd \(container); rm \(name); mv kept \(name)")
        }
        XCTAssertEqual(try world.cli("files", "--as", boxed, "get", "own").output, "its own")
        try assertVictimIsWhole()
    }

    func testActivationDoesNotCopyAnotherAppsIdentityThroughALink() throws {
        try addShell()
        let theirs = world.home.container(of: consumer) + "/identity"
        try runInside("ln -sf \(theirs) \(container)/identity")
        try world.activate(boxed)
        XCTAssertEqual(try Files.status(container + "/identity", followLinks: false)?.isRegularFile, true)
        XCTAssertNotEqual(try world.read(container + "/identity"), try world.read(theirs))
    }

    func testBackupAndWipePassOverLinksPipesAndHugeTrees() throws {
        try addShellWithAFile()
        try runInside(
            "cd \(container); ln -s \(victim) link; ln -s \(victim)/diary files/link; mkfifo pipe files/pipe; mkdir tree; cd tree; \(hugeTree)"
        )
        let backup = try world.cli("backup", "all", "--json")
        XCTAssertEqual(try backup.json["containers"], 2)
        assertContains(backup.errors, "3 were left out")
        XCTAssertNil(try world.read("all").firstRange(of: "dear".utf8))

        try runInside("cd \(container); rm link; chmod 0 tree/deep tree .")
        try world.cli("app", "wipe", boxed, "--yes")
        XCTAssertFalse(Files.exists(container))
        try assertVictimIsWhole()
        try world.shell("appkinetics reset --yes; appkinetics restore all")
        XCTAssertEqual(try world.cli("files", "--as", boxed, "get", "own").output, "its own")
    }

    func testContainerThatCannotBeCopiedCostsNoOtherAppItsBackup() throws {
        try addShellWithAFile()
        try world.cli("backup", "all")
        let complete = try world.read("all")
        let faults: KeyValuePairs<String, String> = [
            "truncate -s 1T files/hole": "rm files/hole", "mv key kept": "mv kept key",
            "chmod 0 .": "chmod 700 \(container)",
            "mv files kept; ln -s \(victim) files": "rm files; mv kept files",
        ]
        for (fault, repair) in faults where geteuid() != 0 || !fault.hasPrefix("chmod") {
            try runInside("cd \(container); \(fault)")
            try expectRefusal("backup", "all", is: "damaged", saying: "It lacks the sandboxed app \(boxed)")
            XCTAssertEqual(try world.read("all"), complete, fault)
            try world.shell("cd \(container) || true; \(repair)")
        }
        try runInside("chmod 500 \(container)")
        try world.shell("appkinetics reset --yes; appkinetics restore all.incomplete")
        try assertVictimIsWhole()
    }

    func testWipeFollowsNoLink() throws {
        try addShellWithAFile()
        try runInside(
            "cd \(container); rm -r files key; ln -s \(victim) files; ln -s \(world.home.container(of: consumer))/key key"
        )
        try expectRefusal("app", "wipe", boxed, "--yes", is: "notAllowed", saying: "is gone, but it had links")
        XCTAssertFalse(Files.exists(container))
        try assertVictimIsWhole()
    }

    func testOutboxSendsOnlyItsOwnRegularFiles() throws {
        try addHandler(#"cd "$APPKINETICS_OUTBOX"; eval "$(jq -r .)""#)
        func order(_ script: String) -> String { "\(Value.string(script))" }
        let refused: KeyValuePairs<String, (name: String, cause: String)> = [
            "ln -s \(victim)/diary": ("notAllowed", "left a link"),
            "cd ..; rmdir outbox; ln -s \(victim) outbox": ("notAllowed", "in place of"),
            "truncate -s 1T hole": ("limitExceeded", "far longer"),
        ]
        for (script, error) in refused {
            try expectRefusal(
                "call", "--as", consumer, testService, "m", order(script), "--save", "out", is: error.name,
                saying: error.cause)
        }
        let script =
            "echo sent >file; mkfifo pipe; mkdir tree; cd tree; ln -s \(victim) link; \(hugeTree); chmod 0 deep"
        try world.cli("call", "--as", consumer, testService, "m", order(script), "--save", "out")
        XCTAssertEqual(try Files.list(world.folder + "/out"), ["file"])
        XCTAssertEqual(try world.files(under: world.home.volatileFolder() + "/work"), [])
        try assertVictimIsWhole()
    }
}
