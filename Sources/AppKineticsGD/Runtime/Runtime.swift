import AppKinetics
@_exported import Foundation
import KineticsSystem

/// What the GD classes share: the authorized app, the callback queue, and the way from synchronous code to async.
final class Runtime: Sendable {
    static let shared: Runtime = Runtime()

    let callbackQueue: Guarded<DispatchQueue> = Guarded(.main)
    let authorized: Guarded<Application?> = Guarded(nil)
    /// Until when the app has asked for detailed logs.
    let endOfDetailedLogs: Guarded<Date> = Guarded(.distantPast)

    /// A line of the detailed log. It must hold no parameters and no file names.
    func trace(_ line: @autoclosure () -> String) {
        if authorized.value?.hasDetailedLogs ?? (Date() < endOfDetailedLogs.value) { Log.tell(line()) }
    }

    /// The app, or an error that says why there is none to use.
    func application() throws -> Application {
        guard let app = authorized.value else {
            throw AppKineticsError(
                .notAuthorized,
                "The app is not authorized yet. Call GDiOS.sharedInstance().authorize(), and wait for the authorized event."
            )
        }
        if let reason = app.endReason {
            throw AppKineticsError(.notAuthorized, "The app is no longer authorized. \(reason)")
        }
        return app
    }

    /// Runs the app's code on the callback queue, after all that was posted before.
    func post(_ callback: @escaping () -> Void) {
        nonisolated(unsafe) let callback = callback
        callbackQueue.value.async { callback() }
    }

    /// Runs `work` on the library's own thread. GD callers never block that thread, so the work cannot deadlock with
    /// them.
    @discardableResult
    func start(_ work: @escaping @Sendable () async -> Void) -> Task<Void, Never> {
        Task(executorPreference: try? EventLoop.shared(), operation: work)
    }

    /// Blocks the caller, as the GD interface does.
    func wait<Success: Sendable>(_ work: @escaping @Sendable () async throws -> Success) throws -> Success {
        let done = DispatchSemaphore(value: 0)
        let outcome = Guarded<Result<Success, any Error>>(.failure(CancellationError()))
        start {
            do {
                let value = try await work()
                outcome.withLock { $0 = .success(value) }
            } catch {
                outcome.withLock { $0 = .failure(error) }
            }
            done.signal()
        }
        done.wait()
        return try outcome.value.get()
    }

    /// Logs an error and returns nil, for GD members that have no way to report one.
    func logging<Success>(_ member: String, _ body: () throws -> Success) -> Success? {
        do {
            return try body()
        } catch {
            Log.note("\(member) failed: \((error as? AppKineticsError)?.message ?? error.localizedDescription)")
            return nil
        }
    }
}

/// Carries one of the app's own objects to the callback queue. It is `@unchecked Sendable` because the GD interface
/// does not require them to be Sendable. The library only hands the object back, and never uses it on another thread.
struct UnsafeTransfer<Content>: @unchecked Sendable {
    let content: Content

    init(_ content: Content) { self.content = content }
}

/// A delegate that any thread may set and read.
final class WeakDelegate: Sendable {
    private struct Reference {
        weak var object: AnyObject?
    }

    private let reference: Guarded<Reference> = Guarded(Reference())

    var object: AnyObject? {
        get { reference.withLock { $0.object } }
        set { reference.withLock { $0.object = newValue } }
    }
}
