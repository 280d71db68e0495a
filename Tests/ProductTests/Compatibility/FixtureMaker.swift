import AppKinetics
import CSQLite
import Foundation
import KineticsSystem
import TestSupport

/// Has the real programs write every stored format, and collects the files in one folder:
///
///     password/      the data folder of a real home
///     volatile/      its lock state and background key
///     recovery-code, access-key
///     no-password/   the data folder of a development home
///     backup         of that
///     extras/        the data folder of a real home with what 0.1.0 did not have
///
/// `CompatibilityTests` expects the same of every release's folder, so contents may be added here but not changed.
struct FixtureMaker {
    let output: String

    private static let appPolicy: String = """
        <AppPolicyDefinition><pview><pe ref="background"/><pe ref="title"/></pview>
        <setting name="title"><text><key>title</key></text></setting>
        <setting name="background"><select><key>GD_SDK_Security_AllowBackgroundAuthorize</key>
        <options dtype="number"><dv>5000000</dv></options></select></setting></AppPolicyDefinition>
        """

    func addRealHome(from world: World) async throws {
        try Files.makeFolder(output)
        try world.startBroker(development: false)
        try addRegistry(to: world)
        let databases = try await addFiles(to: world.open(consumer).files)
        try Files.replace(output + "/recovery-code", with: world.cli("recovery-code", "create").output.nativeBytes)
        // A code that could not be shown stays in the keyring as an offer.
        try world.shell("! appkinetics recovery-code create >/dev/full")
        let key = try world.cli(
            "access-key", "issue", "com.example.pending", "--user", World.user, "--expires-in", "900000000")
        try Files.replace(output + "/access-key", with: key.output.nativeBytes)
        try world.cli("lock")
        let wrongOnce = try world.script("wrong-once", "mkdir \(world.folder.shellWord)/asked && echo wrong")
        _ = try world.attempt(["unlock"], variables: ["APPKINETICS_ASKPASS": wrongOnce])
        try world.stopBroker()
        // With the databases still open, the copy is what a crash would leave.
        try world.copy(world.home.data, to: output + "/password") { !$0.contains("/staging/") && $0 != "/reserve" }
        try world.copy(world.home.volatileFolder(), to: output + "/volatile") {
            $0 == "/lock" || $0.hasPrefix("/background/")
        }
        for database in databases { await database.close() }
    }

    func addDevelopmentHome(from world: World) throws {
        try world.startBroker()
        try world.cli("app", "register", "--bundle-id", consumer)
        try world.cli("files", "--as", consumer, "put", "-", "folder/note", input: "no password")
        try world.cli("backup", "backup")
        try world.stopBroker()
        try Files.replace(output + "/backup", with: world.read("backup"))
        try world.copy(world.home.data, to: output + "/no-password") { $0 != "/reserve" }
    }

    func addExtras(from world: World) throws {
        // The built-in apps record where the command is, so that is a place which is gone afterwards.
        let installation = "/tmp/gone-" + randomBytes(8).hex
        defer { try? Files.remove(installation) }
        try world.shell("mkdir \(installation); ln -s \(World.program("appkinetics").shellWord) \(installation)")
        world.environment["PATH"] = "\(installation):\(world.environment["PATH"] ?? "")"
        try world.startBroker(development: false)
        try world.addApp(consumer)
        let appFile = """
            {"bundleID": "\(provider)", "name": "Worker", "version": "1.2", "icon": "folder", "worker": "/bin/cat",
             "provides": ["\(testService)"], "subscribes": ["com.example.news"], "uses": ["com.example.other"],
             "sandbox": {"allow": ["network"]}, "idleExit": 7}
            """
        try world.shell("cd /; echo \(appFile.shellWord) | appkinetics app add --background 1h -")
        try world.cli("policy", "set", "accessRules", #"[{"service": "\#(testService)", "ask": ["*"]}]"#)
        try world.cli("policy", "set", "compliance", #"[{"apps": ["\#(provider)"], "minimumVersion": "1.3"}]"#)
        try world.cli("consent", "grant", consumer, testService, "--to", provider)
        let askpass = try world.script(
            "two-passwords", "case $1 in *'of the file'*) echo changeit ;; *) echo \(World.password.shellWord) ;; esac")
        try world.cli(
            "credential", "import", Checkout.root + "/Tests/Samples/keytool.p12",
            variables: ["APPKINETICS_ASKPASS": askpass])
        try world.stopBroker()
        try world.copy(world.home.data, to: output + "/extras") { !$0.contains("/staging/") && $0 != "/reserve" }
    }

    private func addRegistry(to world: World) throws {
        try world.addApp(consumer, "--exec", "/bin/true", "--scheme", "fixture", "--confined")
        let definition = """
            {"service-id": "com.example.test", "version": "2.1", "title": "Test", "methods": {"a": {}, "erase": {}}}
            """
        try world.cli("service", "add", "-", input: definition)
        // A script app's folder is recorded.
        try world.shell("cd /; appkinetics app register --bundle-id \(provider) --provides \(testService) -- /bin/cat")
        try world.activate(provider)
        try world.cli("service", "default", testService, provider)
        try world.cli("app", "register", "--bundle-id", "com.example.pending")
        try world.addApp("com.example.blocked")
        try world.cli("app", "block", "com.example.blocked", "--message", "Ask the help desk.")
        try world.cli("entitlement", "grant", "com.example.extra@3.0")
        try world.cli("policy", "set", "idleTimeout", "7200")
        try world.cli("policy", "set", "disabled", #"[{"service": "com.example.test", "methods": ["erase"]}]"#)
        try world.cli("app-policy", "define", consumer, world.write("policy.xml", Self.appPolicy.utf8))
        try world.cli("app-policy", "set", consumer, "title", #""Kept""#)
        try world.cli("permission", "sign", consumer, "background-authorize", "--embed")
        // The first run with that permission writes the background slot.
        try world.cli("files", "--as", consumer, "ls")
    }

    /// Returns the databases that it leaves open.
    private func addFiles(to files: SecureFiles) async throws -> [SecureDatabase] {
        try await files.write(Data(), to: "empty")
        try await files.write(Data("héllo".utf8), to: "folder/nöte")
        try await files.write(Data("long name".utf8), to: "folder/" + String(repeating: "n", count: 200))
        try await files.write(Data(String(repeating: "0123456789", count: 6600).utf8), to: "two-chunks")
        let handle = try await files.open("paged", for: .appending)
        try await handle.write(Data(String(repeating: "abcdefghij", count: 500).utf8))
        handle.close()

        let journaled = try await files.database(at: "delete.db")
        let logged = try await files.database(at: "wal.db")
        for (database, mode) in [(journaled, "DELETE"), (logged, "WAL")] {
            try await database.execute("PRAGMA journal_mode = \(mode); CREATE TABLE notes (number, title, body)")
            try await database.execute("INSERT INTO notes VALUES (1, ?, x'00ff'), (2.5, NULL, '')", [.string(mode)])
        }
        // Only the hot journal can undo this.
        try await journaled.execute("BEGIN; UPDATE notes SET title = 'uncommitted'")
        guard try await journaled.withHandle({ sqlite3_db_cacheflush($0) }) == SQLITE_OK else {
            throw TestFailure("The uncommitted page was not written.")
        }
        return [journaled, logged]
    }
}
