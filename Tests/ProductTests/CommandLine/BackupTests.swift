import AppKinetics
import KineticsSystem
import XCTest

final class BackupTests: PasswordTestCase {
    func testBackupDuringWritesOpensWholeUnderAnotherPath() async throws {
        let app = try await world.open(consumer)
        var writers: [RunningProcess] = []
        for mode in ["DELETE", "WAL"] {
            try await app.files.database(at: mode).execute(
                "PRAGMA journal_mode = \(mode); CREATE TABLE rows (batch, body)")
            try world.cli("app", "register", "--bundle-id", consumer, "--exec", World.program("sql-writer"))
            writers.append(try world.start(["sql-writer", mode, "1000000"]).awaitLine("3"))
        }
        try world.cli("app", "register", "--bundle-id", consumer, "--exec", World.program("file-writer"))
        writers.append(try world.start(["file-writer", "1000000"]).awaitLine("3"))
        for copy in 0..<3 { try world.cli("backup", "copy\(copy)") }
        for writer in writers { XCTAssertEqual(try writer.finish(after: SIGKILL).status, .killed(signal: SIGKILL)) }
        XCTAssertNil(Data(try world.read("copy0")).range(of: Data("PLAINTEXT".utf8)))

        for copy in 0..<3 {
            let home = try Home(root: "\(world.folder)/elsewhere\(copy)")
            let there: [String: String?] = ["APPKINETICS_HOME": home.root]
            // The first is restored with no broker, and the others under one that is running.
            if copy == 0 { try world.cli("restore", "copy0", variables: there) }
            try world.start(["appkineticsd"], variables: there).awaitLine("ready")
            if copy > 0 { try world.cli("restore", "copy\(copy)", variables: there) }
            try assertNoteOpens(variables: there)
            let restored = try await world.open(consumer, home: home)
            let logged = try await SecureFileTests.checkWritersFiles(in: restored)
            XCTAssertEqual(logged, Array(1...max(3, logged.count)))
            for mode in ["DELETE", "WAL"] {
                let database = try await restored.files.database(at: mode)
                expect(try await database.query("PRAGMA integrity_check")[0][0], "ok")
                expect(
                    try await database.query("SELECT count(*) = 20 * max(batch) AND max(batch) >= 3 FROM rows")[0][0], 1
                )
                await database.close()
            }
            try home.removeVolatileFiles()
        }
    }

    func testRestoreAndBackupReplaceNothingAndRefuseDamage() throws {
        try world.cli("backup", "copy")
        try world.cli("backup", "copy")
        try expectRefusal("backup", world.write("thesis", "precious".utf8), is: "fileExists", saying: "not a backup")
        try expectRefusal("restore", "copy", is: "fileExists", saying: "already has data")
        let sound = try world.read("copy")
        let there = ["APPKINETICS_HOME": world.folder + "/elsewhere"]
        var flipped = sound
        var newer = sound
        flipped[sound.count / 2] ^= 1
        newer[4] = 9
        let cases = [
            (flipped, "damaged", "Nothing was restored"), (sound.dropLast(40), "damaged", "cut short"),
            (newer, "unsupportedVersion", "newer"), ([], "invalidArgument", "not an AppKinetics backup"),
        ]
        for (contents, name, cause) in cases {
            try expectRefusal("restore", world.write("bad", contents), variables: there, is: name, saying: cause)
            XCTAssertEqual(try world.files(under: world.folder + "/elsewhere"), [])
        }
    }
}
