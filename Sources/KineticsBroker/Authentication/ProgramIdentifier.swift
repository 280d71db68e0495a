import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Matches the program that a process runs with the programs that apps are registered for.
///
/// A registered path may hold links, which an upgrade may point elsewhere. So links are followed at each use, and what
/// they led to last time only says which apps to try first.
final class ProgramIdentifier {
    private let registry: Registry
    private let clients: Clients
    private let inspector: ProgramInspector
    /// By the program that their paths last led to. Nil after a program has been registered.
    private var appsByProgram: Index?
    /// Counts those registrations, so that a look at the disk which one has overtaken is not kept.
    private var registrations: Int = 0
    private let scans: SharedWork<Int, Index> = SharedWork()

    init(registry: Registry, clients: Clients, inspector: ProgramInspector) {
        self.registry = registry
        self.clients = clients
        self.inspector = inspector
        registry.appChanges.subscribe(self) { programs, change in
            let executable = change.new?.registration.program?.executable
            guard executable != nil, executable != change.old?.registration.program?.executable else { return }
            programs.appsByProgram = nil
            programs.registrations += 1
        }
    }

    func check(_ connection: Connection, runs app: AppRecord) async throws {
        let actual = try executable(of: connection)
        if await !apps(among: [app.bundleID], running: actual).isEmpty { return }
        let expected = app.registration.program?.executable.map { "runs \($0.quoted)" } ?? "is a script app"
        throw AppKineticsError(
            .wrongExecutable,
            "\(app.bundleID) \(expected), but this process runs \(actual.quoted).\nIf that is right, run: appkinetics app register --bundle-id \(app.bundleID) --exec \(actual.shellWord)"
        )
    }

    /// The one app that is registered for the connection's program.
    func app(runBy connection: Connection) async throws -> String {
        let actual = try executable(of: connection)
        var matches = await apps(among: appsByProgram?[actual] ?? [], running: actual)
        if matches.isEmpty {
            let index = await scans.result(for: registrations, indexAllPrograms)
            matches = index[actual].sorted()
        }
        guard let only = matches.first else {
            throw AppKineticsError(
                .applicationNotFound,
                "No app is registered for \(actual.quoted).\nRegister it with: appkinetics app register --bundle-id ID --exec \(actual.shellWord)"
            )
        }
        guard matches.count == 1 else {
            throw AppKineticsError(
                .applicationNotFound,
                "\(actual.quoted) is registered as \(matches.joined(separator: " and ")). Set APPKINETICS_APP to one of them."
            )
        }
        return only
    }

    private func executable(of connection: Connection) throws -> String {
        // A process that already holds one app's secrets stays hidden, but has shown itself before.
        connection.executable =
            connection.process.executable
            ?? clients.connections(from: connection.process).lazy.compactMap(\.executable).first
        guard let executable = connection.executable else {
            throw AppKineticsError(
                .wrongExecutable,
                "The broker cannot see which program process \(connection.process.pid) runs. It must not be set-user-ID or non-dumpable when it connects."
            )
        }
        return executable
    }

    private func apps(among bundleIDs: Set<String>, running actual: String) async -> [String] {
        let paths = registeredPaths(of: bundleIDs)
        if paths.values.allSatisfy({ $0 == actual }) { return paths.keys.sorted() }
        return await index(paths)[actual].sorted()
    }

    private func indexAllPrograms() async -> Index {
        let paths = registeredPaths(of: registry.apps.all.map(\.bundleID))
        let registrationsBefore = registrations
        let found = await index(paths)
        if registrations == registrationsBefore { appsByProgram = found }
        return found
    }

    private func registeredPaths(of bundleIDs: some Sequence<String>) -> [String: String] {
        var paths: [String: String] = [:]
        for bundleID in bundleIDs { paths[bundleID] = registry.apps[bundleID]?.registration.program?.executable }
        return paths
    }

    private func index(_ paths: [String: String]) async -> Index {
        let resolved = await inspector.followLinks(in: Set(paths.values))
        var index = Index()
        for (bundleID, path) in paths {
            index.set(bundleID, under: path, isListed: true)
            index.set(bundleID, under: resolved[path] ?? path, isListed: true)
        }
        return index
    }
}
