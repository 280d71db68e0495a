import AppKinetics
import KineticsSystem
import XCTest

/// What one of release 0.1.0 and this one stores or administers, the other must open or serve.
final class ReleaseHomeTests: ReleaseTestCase {
    func testCommandLineChangesAndRecoversThePasswordThroughTheOtherBroker() async throws {
        for release in Release.allCases {
            try await makeHomeWithNote(by: release, broker: release.other)
            try cli(release, "passwd", variables: answering(World.password, "second"))
            try assertNoteOpens(with: "second")
            let code = try cli(release, "recovery-code", "create", variables: answering("second")).output
            for recoverer in Release.allCases {
                let password = "chosen by \(recoverer)"
                try cli(recoverer, "recover", input: code, variables: answering(password))
                try assertNoteOpens(with: password)
            }
            try await assertOnlyAgent(isOf: release.other)
        }
    }

    func testCommandLineBacksUpAndRestoresThroughTheOtherBroker() async throws {
        for release in Release.allCases {
            try await makeHomeWithNote(by: release, broker: release.other)
            try cli(release, "backup", "copy")
            for restorer in Release.allCases {
                let home = try Home(root: "\(world.folder)/restored-by-\(restorer)")
                defer { try? home.removeVolatileFiles() }
                let there: [String: String?] = ["APPKINETICS_HOME": home.root]
                try world.start([restorer.other.program("appkineticsd")], variables: there).awaitLine("ready")
                try cli(restorer, "restore", "copy", variables: there)
                for reader in Release.allCases {
                    XCTAssertEqual(
                        try cli(reader, "files", "--as", consumer, "get", "note", variables: there).output, "kept")
                }
            }
        }
    }

    func testCommandLineWipesAndResetsThroughTheOtherBroker() async throws {
        for release in Release.allCases {
            for erasure in [["app", "wipe", consumer, "--yes"], ["reset", "--yes"]] {
                try await makeHomeWithNote(by: release, broker: release.other)
                _ = try World.succeeded(world.start([release.program("appkinetics")] + erasure).finish(), erasure)
                try addApp(consumer, by: release)
                XCTAssertEqual(try cli(release, "files", "--as", consumer, "ls", "--json").json, [])
            }
        }
    }

    func testPasswordThatTheOldAgentStoredOpensFromEverySpelling() async throws {
        try await makeHomeWithNote(by: .old, broker: .new)
        var present = World.password
        for chosen in [Spelled.composed, Spelled.decomposed] {
            try await startAgent(.old)
            try cli(.old, "passwd", variables: answering(present, chosen))
            try await assertOnlyAgent(isOf: .old)
            present = chosen
            try await startAgent(.new)
            for typed in Spelled.all { try assertNoteOpens(with: typed) }
        }
    }

    func testOldAgentOpensWhatTheNewOneStoredAsItWasTyped() async throws {
        try await makeHomeWithNote(by: .new, broker: .old)
        var present = World.password
        for chosen in Spelled.all {
            try await startAgent(.new)
            try cli(.new, "passwd", variables: answering(present, chosen))
            try await assertOnlyAgent(isOf: .new)
            present = chosen
            try await startAgent(.old)
            try assertNoteOpens(with: chosen)
            try await assertOnlyAgent(isOf: .old)
        }
    }

    func testWholeFilesGoBothWaysAndFileHandlesGoForward() async throws {
        _ = try await makeHome(broker: .new)
        try addApp(consumer, by: .old)
        var log = ""
        for writer in [Release.old, .new] {
            XCTAssertEqual(try startWriter("file-writer", "2", of: writer).finish().output, "1\n2\n")
            for round in 1...2 { log += String(repeating: "PLAINTEXT \(round)\n", count: 500) }
            XCTAssertEqual(try cli(.new, "files", "--as", consumer, "get", "state/log").output, log)
            XCTAssertEqual(
                try cli(writer.other, "files", "--as", consumer, "get", "state/whole").output,
                String(repeating: "PLAINTEXT 2\n", count: 10_000))
        }
        // The old release does not know the layout that a handle now gives a file. It says so, and leaves it alone.
        assertContains(try startWriter("file-writer", "1", of: .old).finish().errors, "newer than this program")
        XCTAssertEqual(try cli(.new, "files", "--as", consumer, "get", "state/log").output, log)
    }

    func testDatabaseIsWrittenByBothReleasesInTurn() async throws {
        let app = try await makeHomeWithDatabases()
        for mode in Self.journalModes {
            // Each writer numbers its batch after the last one that it finds.
            for (index, writer) in [Release.old, .new, .old, .new].enumerated() {
                let ending = try startWriter("sql-writer", mode, "1", of: writer).finish()
                XCTAssertEqual(ending.output, "\(index + 1)\n", ending.errors)
            }
            expect(try await wholeBatches(in: mode, of: app), 4)
        }
    }

    func testDatabaseOfAKilledOldWriterHasEveryCommittedRow() async throws {
        let app = try await makeHomeWithDatabases()
        for mode in Self.journalModes {
            let writer = try startWriter("sql-writer", mode, "1000000", of: .old).awaitLine("5")
            let later = try writer.finish(after: SIGKILL).output.fields(separatedBy: "\n").compactMap { Int64($0) }
            let batches = try await wholeBatches(in: mode, of: app)
            XCTAssertGreaterThanOrEqual(batches, later.last ?? 5)
        }
    }

    // MARK: Steps

    private static let journalModes: [String] = ["DELETE", "WAL"]

    private func makeHomeWithNote(by release: Release, broker: Release) async throws {
        _ = try await makeHome(broker: broker)
        try addApp(consumer, by: release)
        try cli(release, "files", "--as", consumer, "put", "-", "note", input: "kept")
    }

    private func assertNoteOpens(with password: String, line: UInt = #line) throws {
        for reader in Release.allCases {
            try cli(reader, "lock")
            let ending = try cli(reader, "files", "--as", consumer, "get", "note", variables: answering(password))
            XCTAssertEqual(ending.output, "kept", line: line)
        }
    }

    private func startWriter(_ name: String, _ arguments: String..., of release: Release) throws -> RunningProcess {
        try cli(release, "app", "register", "--bundle-id", consumer, "--exec", release.program(name))
        return try world.start([release.program(name)] + arguments)
    }

    /// There is a database for each journal mode, named after it.
    private func makeHomeWithDatabases() async throws -> Application {
        try await startBroker(.new)
        let app = try await world.addConsumer()
        for mode in Self.journalModes {
            let database = try await app.files.database(at: mode)
            try await database.execute("PRAGMA journal_mode = \(mode); CREATE TABLE rows (batch, body)")
            await database.close()
        }
        return app
    }

    private func wholeBatches(in path: String, of app: Application) async throws -> Int64 {
        let database = try await app.files.database(at: path)
        expect(try await database.query("PRAGMA integrity_check")[0][0], "ok")
        let row = try await database.query("SELECT max(batch), count(*) FROM rows")[0]
        await database.close()
        let batches = try XCTUnwrap(row[0].integer)
        XCTAssertEqual(row[1], .integer(20 * batches))
        return batches
    }
}
