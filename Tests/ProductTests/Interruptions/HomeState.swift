import Foundation
import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSQLite
import KineticsSystem
import XCTest

/// All that a user would notice of a home that no broker has open. Keys and times are left out, so that two runs of one
/// command give equal states.
struct HomeState: Equatable {
    private(set) var facts: [String: String] = [:]

    /// It throws if anything does not open.
    init(of home: Home, from template: HomeTemplate) throws {
        try addRegistry(of: home)
        try addData(of: home, as: "", from: template)
        for name in try Files.list(home.data) where name.hasPrefix("set-aside-") {
            try addData(of: home.with(dataFolder: "\(home.data)/\(name)"), as: "set aside ", from: template)
        }
        if try Restoration(home: home).isPending { facts["restoring"] = "pending" }
    }

    var withoutOutput: HomeState {
        var state = self
        state.facts = facts.filter { !$0.key.hasPrefix("/") }
        return state
    }

    mutating func note(_ fact: String, _ value: String) { facts[fact] = value }

    /// Adds the ordinary files that commands write. A backup stands for the home that it restores to.
    mutating func addOutput(of world: World, from template: HomeTemplate) throws {
        let folder = world.folder + "/out"
        var hidden: [[UInt8]] = []
        for path in try world.files(under: folder) where !path.hasSuffix("mimeinfo.cache") {
            let name = String(path.dropFirst(folder.count))
            if Path.name(of: path).hasPrefix(Files.temporaryPrefix) {
                hidden.append(try world.read(path))
            } else if path.hasSuffix(".backup") {
                let restored = try HomeState(ofBackup: path, from: template)
                for (fact, value) in restored.facts { facts["\(name) \(fact)"] = value }
            } else {
                facts[name] = path.hasSuffix(".desktop") ? "written" : try Digest.sha256(world.read(path)).hex
            }
        }
        // Linux takes two calls to replace a file. A kill between them leaves the new one, whole, under a hidden name.
        for contents in hidden where contents != Array((consumer + "note").utf8) {
            _ = try HomeState(ofBackup: world.write("hidden", contents), from: template)
        }
    }

    func differences(from other: HomeState) -> String {
        Set(facts.keys).union(other.facts.keys).filter { facts[$0] != other.facts[$0] }.sorted().prefix(6)
            .map { "\($0): \(facts[$0] ?? "nothing") instead of \(other.facts[$0] ?? "nothing")" }.joined(
                separator: "; ")
    }

    private init(ofBackup path: String, from template: HomeTemplate) throws {
        let home = try Home(root: template.folder + "/restored")
        defer { try? Files.remove(template.folder + "/restored") }
        try Files.makeFolder(home.data)
        let restoration = Restoration(home: home)
        _ = try restoration.prepare(from: path, expectingDevelopment: false) {}
        try restoration.commit()
        try restoration.finish()
        try self.init(of: home, from: template)
    }

    private mutating func addRegistry(of home: Home) throws {
        let folder = try Files.openFolder(home.data)
        defer { withExtendedLifetime(folder) {} }
        let registry = try SQLiteConnection.plain(Backup.registryName, in: folder, calling: "the registry")
        func text(_ row: [Value]) throws -> String {
            let decoded = try row.map { try $0.bytes.map { try CBORReader.decode(Array($0)) } ?? $0 }
            return Value.array(decoded).replacing("given", with: .null).description
        }
        for row in try registry.run("SELECT bundle_id, registration, user, standing FROM apps") {
            facts["app \(row[0])"] = try text(row)
        }
        for row in try registry.run("SELECT name, value FROM settings WHERE name != 'wrongPasswords'") {
            // A setting that has been emptied means what none does.
            if try !["[[]]", "[{}]"].contains(text([row[1]])) { facts["setting \(row[0])"] = try text([row[1]]) }
        }
        // The grant of an Easy Activation that was interrupted is good for no other process, and lapses in two minutes.
        let keys =
            "SELECT bundle_id, user, spent_by IS NULL FROM access_keys WHERE expires > unixepoch() + 600 ORDER BY 1, 2, 3"
        facts["keys"] = try registry.run(keys).description
    }

    private mutating func addData(of home: Home, as label: String, from template: HomeTemplate) throws {
        let copies = try home.keyrings.compactMap(Keyring.read)
        guard copies.count != 1, copies.first == copies.last else { throw TestFailure("The keyring's copies differ.") }
        if let keyring = copies.first {
            facts[label + "password"] = keyring.password == template.keyring.password ? "old" : "new"
            facts[label + "recovery"] =
                keyring.recovery == template.keyring.recovery ? "old" : "\(keyring.recovery != nil)"
        }
        for name in try home.containerNames() {
            let container = Container(bundleID: name, in: home)
            guard let keyring = copies.first else {
                throw TestFailure("\(name) has a container, and there is no keyring.")
            }
            // One without files holds nothing: an activation has begun it, and the next adopts it.
            guard Files.exists(container.folder + "/files") else { continue }
            // Only a first activation makes a keyring with no recovery code, and with it another group key.
            let groupKey =
                keyring.recovery == nil
                ? try keyring.underQuickScrypt.password?.open(with: HomeTemplate.newPassword)
                : GroupKey(template.groupKey)
            let key = try container.open(with: XCTUnwrap(groupKey).unlockSecret(for: name))
            try addFiles(SecurePath(""), of: FileStore(folder: container.folder, key: key), as: label + name)
        }
    }

    private mutating func addFiles(_ folder: SecurePath, of store: FileStore, as label: String) throws {
        for item in try store.list(folder) {
            let path = try folder.appending(item.name)
            facts["\(label) \(path)"] = item.isFolder ? "folder" : try Digest.sha256(Array(store.open(path).data())).hex
            if item.isFolder { try addFiles(path, of: store, as: label) }
        }
    }
}
