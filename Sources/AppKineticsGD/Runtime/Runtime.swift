import AppKinetics
@_exported import Foundation
import KineticsSystem

/// What the GD classes share: the authorized app, the callback queue, and the way from synchronous code to async.
final class Runtime: Sendable {
    static let shared: Runtime = Runtime()

    let callbackQueue: Guarded<DispatchQueue> = Guarded(.main)
    let authorized: Guarded<Application?> = Guarded(nil)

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

    /// The library's own thread is never blocked by GD callers, so work on it always gets done.
    @discardableResult
    func start(_ work: @escaping @Sendable () async -> Void) -> Task<Void, Never> {
        Task(executorPreference: try? EventLoop.shared(), operation: work)
    }

    /// Blocks the caller, as the GD interface does.
    func wait<Success: Sendable>(_ work: @escaping @Sendable () async throws -> Success) throws -> Success {
        let (done, outcome) = (
            DispatchSemaphore(value: 0), Guarded<Result<Success, any Error>>(.failure(CancellationError()))
        )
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

    /// For members that have no way to report an error.
    func logging<Success>(_ member: String, _ body: () throws -> Success) -> Success? {
        do {
            return try body()
        } catch {
            Log.note("\(member) failed: \((error as? AppKineticsError)?.message ?? error.localizedDescription)")
            return nil
        }
    }
}

/// Carries the app's own objects, which the GD interface does not require to be Sendable, to the callback queue.
struct Carried<Content>: @unchecked Sendable {
    let content: Content

    init(_ content: Content) { self.content = content }
}

/// A delegate that any thread may set and read.
final class WeakDelegate: @unchecked Sendable {
    private let lock: RecursiveLock = RecursiveLock()
    private weak var stored: AnyObject?

    var object: AnyObject? {
        get { lock.withLock { stored } }
        set { lock.withLock { stored = newValue } }
    }
}
