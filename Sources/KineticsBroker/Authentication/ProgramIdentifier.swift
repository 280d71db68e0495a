import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Tells which app's program a process runs: by the ticket of its launch, or else by what `/proc` shows of it.
///
/// A registered path may hold links, which an upgrade may point elsewhere, and a script may change its interpreter. So
/// the files are looked at for each use, and what they were last time only says which apps to try first.
final class ProgramIdentifier {
    private typealias Patterns = [String: [ProgramPattern]]

    /// How far up a process's parents are followed.
    private static let mostAncestors: Int = 32

    private let registry: Registry
    private let clients: Clients
    private let inspector: ProgramInspector
    private let tickets: TicketIssuer
    /// By the `indexKey` that their patterns last had. Nil after a program has been registered.
    private var appsByPath: Index?
    /// Counts those registrations, so that a look at the disk which one has overtaken is not kept.
    private var registrations: Int = 0
    private let scans: SharedWork<Int, Patterns> = SharedWork()

    init(registry: Registry, clients: Clients, inspector: ProgramInspector, tickets: TicketIssuer) {
        self.registry = registry
        self.clients = clients
        self.inspector = inspector
        self.tickets = tickets
        registry.appChanges.subscribe(self) { programs, change in
            let old = change.old?.registration
            guard let new = change.new?.registration, new.program?.executable != nil,
                new.program != old?.program || new.arguments != old?.arguments
            else { return }
            programs.appsByPath = nil
            programs.registrations += 1
        }
    }

    func check(_ hello: Hello, on connection: Connection, runs app: AppRecord) async throws {
        let registration = app.registration
        connection.hasTicket = hello.ticket.map { tickets.accepts($0, for: registration) } ?? false
        if connection.hasTicket { return }
        guard let executable = executable(of: connection) else {
            throw ProgramRefusal.hidden(connection.process, claiming: app.bundleID)
        }
        if registration.program?.executable == executable, registration.arguments == nil, !connection.hasOwnMounts {
            return
        }
        let program = await program(of: connection, running: executable)
        if connection.hasOwnMounts, await !inspector.seesSameFiles(as: connection.process, running: program) {
            throw ProgramRefusal.disguised(connection.process, claiming: app.bundleID)
        }
        let patterns = await patterns(of: [app.bundleID])
        guard Self.apps(in: patterns, matching: program).isEmpty else { return }
        throw Self.refusal(of: program, among: patterns).mismatch(with: registration, after: hello)
    }

    /// The app that the hello names, or else the one that is registered for the connection's program.
    ///
    /// A name that the process has only inherited from another app gives way to its own registration.
    func app(meantBy hello: Hello, on connection: Connection) async throws -> String {
        if let named = hello.bundleID, !isInherited(named, in: hello, on: connection) { return named }
        guard let executable = executable(of: connection) else {
            if let named = hello.bundleID { return named }
            throw ProgramRefusal.hidden(connection.process, claiming: nil)
        }
        let program = await program(of: connection, running: executable)
        let patterns = await candidates(for: program)
        let matches = Self.apps(in: patterns, matching: program)
        if let named = hello.bundleID, matches.isEmpty || matches.contains(named) { return named }
        // A file that nobody has approved must not get in the way of an app whose program it names.
        let approved = matches.filter { registry.apps[$0]?.awaitsApproval != true }
        if matches.count == 1 || approved.count == 1 { return approved.first ?? matches[0] }
        let refusal = Self.refusal(of: program, among: patterns)
        guard matches.isEmpty else { throw refusal.ambiguous(among: matches) }
        let similar = patterns.filter { $0.value.contains { $0.indexKey == program.script && !$0.isGeneral } }
        throw refusal.unregistered(similar: similar.keys.min())
    }

    // MARK: The process

    private func isInherited(_ bundleID: String, in hello: Hello, on connection: Connection) -> Bool {
        guard hello.role == .anonymous, hello.isFromEnvironment == true else { return false }
        if hello.isInherited == true { return true }
        // An app that was started by hand, with the variable set for it, leaves no other sign than its being a parent.
        guard clients.accounts[bundleID] != nil else { return false }
        let ancestors = sequence(first: connection.process, next: \.parent).dropFirst().prefix(Self.mostAncestors)
        return ancestors.contains { clients.connections(from: $0).contains { $0.bundleID == bundleID } }
    }

    private func executable(of connection: Connection) -> String? {
        if let shown = connection.process.executable {
            connection.executable = shown
            connection.hasOwnMounts = !connection.process.sharesMounts
            return shown
        }
        // A process that already holds one app's secrets stays hidden, but has shown itself before.
        let earlier = clients.connections(from: connection.process).first { $0.executable != nil }
        connection.executable = earlier?.executable
        connection.hasOwnMounts = earlier?.hasOwnMounts ?? false
        return connection.executable
    }

    private func program(of connection: Connection, running executable: String) async -> RunningProgram {
        // The first look is the best: the process may since have hidden itself, or moved to another folder.
        let earlier = clients.connections(from: connection.process).lazy.compactMap(\.program)
        if let known = earlier.first(where: { $0.executable == executable && $0.command != nil }) {
            connection.program = known
            return known
        }
        let program = await inspector.examine(connection.process, running: executable)
        connection.program = program
        return program
    }

    // MARK: The apps

    /// An app that is registered for this very script comes before one that is registered for the bare interpreter.
    private static func apps(in patterns: Patterns, matching program: RunningProgram) -> [String] {
        let matching = patterns.mapValues { $0.filter { $0.matches(program) } }.filter { !$0.value.isEmpty }
        let specific = matching.filter { $0.value.contains { !$0.isGeneral } }
        return (specific.isEmpty ? matching : specific).keys.sorted()
    }

    private static func refusal(of program: RunningProgram, among patterns: Patterns) -> ProgramRefusal {
        let runsScripts = patterns.values.joined().contains { pattern in
            guard case .script(let path, let runner) = pattern else { return false }
            return program.isRun(by: runner) || program.script == path
        }
        return ProgramRefusal(of: program, runsScripts: runsScripts)
    }

    /// Those of the apps that matched such a program last time, or of all apps if none of them does now.
    private func candidates(for program: RunningProgram) async -> Patterns {
        let likely = await patterns(of: ProgramPattern.indexKeys(of: program).flatMap { appsByPath?[$0] ?? [] })
        // A bare interpreter's app must not take a script whose own app has been upgraded to another path.
        let needsScript = program.interpreter != nil && program.script != nil
        let isFound = likely.values.joined().contains { $0.matches(program) && !(needsScript && $0.isGeneral) }
        if isFound { return likely }
        return await scans.result(for: registrations, indexAllPrograms)
    }

    private func indexAllPrograms() async -> Patterns {
        let registrationsBefore = registrations
        let found = await patterns(of: registry.apps.all.map(\.bundleID))
        var index = Index()
        for (bundleID, patterns) in found {
            for pattern in patterns { index.set(bundleID, under: pattern.indexKey, isListed: true) }
        }
        if registrations == registrationsBefore { appsByPath = index }
        return found
    }

    private func patterns(of bundleIDs: [String]) async -> Patterns {
        let apps = bundleIDs.compactMap { registry.apps[$0]?.registration }
        let files = await inspector.examineFiles(at: Set(apps.flatMap(\.programPaths)))
        var patterns: Patterns = [:]
        for app in apps { patterns[app.bundleID] = ProgramPattern.all(for: app, files: files) }
        return patterns
    }
}
