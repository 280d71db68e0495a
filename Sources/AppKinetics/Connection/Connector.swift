import KineticsCatalog
import KineticsProtocol
import KineticsSystem

/// Takes the steps that bring a `BrokerConnection` up to date, and tries again while the broker is away.
struct Connector: Sendable {
    private static let firstRetry: Duration = .milliseconds(5)
    private static let slowestRetry: Duration = .seconds(1)

    let bundleID: String
    let introduction: Introduction
    let home: Home
    let viaAdminSocket: Bool
    let loop: EventLoop

    /// The task ends when the connection has no step left for it.
    func start(for connection: BrokerConnection) -> Task<Void, Never> {
        let bound = LoopBound(connection, on: loop)
        return Task(executorPreference: loop) { await run(for: bound) }
    }

    private func run(for connection: LoopBound<BrokerConnection>) async {
        var delay = Self.firstRetry
        var outageBegins = Instant.now + Limits.resumption
        while let step = connection.withLock({ $0.nextStep() }) {
            do {
                try await take(step, for: connection)
                delay = Self.firstRetry
                outageBegins = .now + Limits.resumption
            } catch {
                let error = AppKineticsError(wrapping: error)
                guard Self.mayRecover(from: error, wasAttached: connection.withLock { $0.appState != nil }) else {
                    connection.withLock { $0.end(because: error) }
                    return
                }
                if Instant.now > outageBegins { connection.withLock { $0.beginOutage(because: error) } }
                let wanted = connection.withLock { $0.whenWanted() }
                try? await loop.withTimeout(delay) { try await wanted.value }
                delay = min(delay * 2, Self.slowestRetry)
            }
        }
    }

    /// A broker that is absent or busy may recover. One that refuses the app will not change its mind.
    private static func mayRecover(from error: AppKineticsError, wasAttached: Bool) -> Bool {
        error.code == .brokerUnavailable || error.code == .timedOut || (wasAttached && error.code == .limitExceeded)
    }

    private func take(_ step: BrokerConnection.Step, for connection: LoopBound<BrokerConnection>) async throws {
        switch step {
        case .attach(let credential, let knownLink):
            let link =
                if let knownLink {
                    knownLink
                } else {
                    try await BrokerLink.connect(to: home, asAdministrator: viaAdminSocket, on: loop)
                }
            try await closingOnError(link) { try await attach(connection, over: link, with: credential) }
        case .fetchDefinitions(let revision, let link):
            try await closingOnError(link) {
                let documents = revision == 0 ? [] : try await link.request(FetchDefinitions())
                let definitions = DefinitionLibrary(added: documents)
                connection.withLock { $0.fetched(definitions, revision: revision) }
            }
        }
    }

    private func attach(_ connection: LoopBound<BrokerConnection>, over link: BrokerLink, with credential: Credential)
        async throws
    {
        try await credential.prove(as: introduction, on: link)
        let pending = try connection.withLock { try $0.beginAttaching(over: link, with: credential) }
        let answer = try await link.waitWithDeadline(for: pending)
        if let refusal = answer.error { throw refusal.asAppKineticsError }
        // A broker of version 1 answers with nothing.
        let features = try? answer.content(Attached.self).features
        connection.withLock { $0.attached(over: link, as: credential.role, brokerFeatures: features) }
    }

    private func closingOnError(_ link: BrokerLink, _ body: () async throws -> Void) async throws {
        do {
            try await body()
        } catch {
            link.close()
            throw error
        }
    }
}
