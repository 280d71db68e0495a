import KineticsCatalog
@_exported import KineticsModel
import KineticsProtocol
import KineticsSystem

/// An authorized app: its open container and its connection to the broker.
///
/// ```swift
/// do {
///     let app = try await Application.authorize()
///     try await app.provide("com.example.greetings") { request in
///         Reply(params: "Hello, \(request.sender)")
///     }
///     try await app.waitUntilClosed()
/// } catch {
///     try? FileHandle.standardError.write(contentsOf: Data("\(error)\n".utf8))
///     exit(1)
/// }
/// ```
///
/// It stays connected, through broker restarts too, until ``close(gracePeriod:)`` or the end of the process.
public final class Application: Sendable {
    /// The app's secure files, and the way to make attachments.
    public let files: SecureFiles
    package let session: Session
    let lastActivityNote: Guarded<Instant> = Guarded(Instant(nanoseconds: 0))

    init(session: Session, files: SecureFiles) {
        self.session = session
        self.files = files
    }

    /// The app's address.
    public var bundleID: String { session.settings.bundleID }

    /// The email address that the app was activated for.
    public var user: String { session.broker.appState?.user ?? "" }

    package var endReason: AppKineticsError? { session.broker.endReason }

    package var registeredServices: [ServiceKey] { session.broker.appState?.services ?? [] }

    /// A version as the app has spelled it in its registration, or else as it is given.
    package func registeredSpelling(of version: String, for service: String) -> String {
        guard let state = session.broker.appState, state.unversioned?.contains(service) != true,
            let wanted = try? ServiceKey(id: service, version: Version(version))
        else { return version }
        return state.services.first { $0 == wanted }?.version.description ?? version
    }

    /// Changes with every lock.
    package var lockEpoch: Int? { session.broker.appState?.lockEpoch }

    /// Nil where policy leaves that to the app.
    package var hasDetailedLogs: Bool? { session.broker.appState?.hasDetailedLogs }

    /// The service definitions that are in force.
    package var definitions: DefinitionLibrary { session.routes.withLock { $0.definitions } }

    /// The library's thread. Calls made from a task that prefers it need no change of thread.
    ///
    /// ```swift
    /// try await withTaskExecutorPreference(app.executor) { try await syncEverything(app) }
    /// ```
    public var executor: any TaskExecutor { session.loop }

    /// The present state, and then each change. The stream ends when the app is closed.
    public var events: AsyncStream<Event> { session.events.withLock { $0.subscribe() } }

    /// `action` runs under the loop's lock, when the app is closed or loses its authorization for good.
    package func whenEnded(_ action: @escaping @Sendable (AppKineticsError) -> Void) {
        session.broker.subscribe { change in
            if case .ended(let reason) = change { action(reason) }
        }
    }

    /// Returns after ``close(gracePeriod:)``, and throws if the app loses its authorization for good.
    ///
    /// The library closes the app itself on `appkinetics app stop`, and when a launched program has been replaced. A
    /// process that is still running three seconds after that gets `SIGTERM`.
    public func waitUntilClosed() async throws {
        let ended = Promise<AppKineticsError>()
        let subscription = session.broker.subscribe { change in
            if case .ended(let reason) = change { ended.succeed(reason) }
        }
        defer { session.loop.withLock { subscription?.cancel() } }
        let reason = try await ended.value
        if reason.code != .cancelled { throw reason }
    }

    /// Stops taking requests, lets running handlers finish, and disconnects. No request is lost by this: those that
    /// were on their way go to another process of the app.
    ///
    /// Handlers that outlast `gracePeriod` are cancelled. So are this app's own calls.
    public func close(gracePeriod: Duration = .seconds(5)) async {
        // A task of its own, so that a cancelled caller still closes in good order.
        await Task(executorPreference: session.loop) { await self.session.close(gracePeriod: gracePeriod) }.value
    }
}
