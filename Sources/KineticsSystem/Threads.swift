import CLinux
import Glibc
import KineticsModel
import Synchronization

/// A lock that its holder may take again. It is `@unchecked Sendable` because it is the mutex that others rely on.
@usableFromInline
package final class RecursiveLock: @unchecked Sendable {
    fileprivate let mutex: UnsafeMutablePointer<pthread_mutex_t> = .allocate(capacity: 1)
    #if DEBUG
        private let holder: Atomic<pthread_t> = Atomic(0)
        private var depth: Int = 0
    #endif

    @usableFromInline package init() {
        var attributes = pthread_mutexattr_t()
        pthread_mutexattr_init(&attributes)
        pthread_mutexattr_settype(&attributes, Int32(PTHREAD_MUTEX_RECURSIVE))
        pthread_mutex_init(mutex, &attributes)
    }

    deinit { mutex.deallocate() }

    @usableFromInline package func lock() {
        pthread_mutex_lock(mutex)
        #if DEBUG
            depth += 1
            holder.store(pthread_self(), ordering: .relaxed)
        #endif
    }

    @usableFromInline package func unlock() {
        #if DEBUG
            depth -= 1
            if depth == 0 { holder.store(0, ordering: .relaxed) }
        #endif
        pthread_mutex_unlock(mutex)
    }

    /// Not for a lock that a condition variable waits on, which changes hands unseen.
    @inline(__always) package func assertIsHeld() {
        #if DEBUG
            precondition(
                holder.load(ordering: .relaxed) == pthread_self(), "Loop state was used without the loop's lock.")
        #endif
    }

    @inlinable
    package func withLock<Result>(_ body: () throws -> Result) rethrows -> Result {
        lock()
        defer { unlock() }
        return try body()
    }
}

/// Starts a thread that takes no signals, so that the host program's handling of them is undisturbed.
package func startThread(named name: String, _ body: @escaping @Sendable () -> Void) throws {
    final class Start {
        let run: () -> Void
        init(_ run: @escaping () -> Void) { self.run = run }
    }
    let start = Unmanaged.passRetained(
        Start {
            ak_name_thread(name)
            body()
        })
    var all = sigset_t()
    var previous = sigset_t()
    var thread = pthread_t()
    sigfillset(&all)
    for fault in [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP] { sigdelset(&all, fault) }
    pthread_sigmask(SIG_SETMASK, &all, &previous)
    defer { pthread_sigmask(SIG_SETMASK, &previous, nil) }
    let failure = pthread_create(
        &thread, nil,
        { pointer in
            pointer.map { Unmanaged<Start>.fromOpaque($0).takeRetainedValue() }?.run()
            return nil
        }, start.toOpaque())
    guard failure == 0 else {
        start.release()
        throw AppKineticsError(errno: failure, "start a thread")
    }
    pthread_detach(thread)
}

/// Threads for work that blocks. Dispatch's pool is not used, because it wakes once a second for ever after.
/// It is `@unchecked Sendable` because its condition variable needs the bare mutex, which guards all its state.
package final class Workers: @unchecked Sendable {
    private static let shared: Workers = Workers(maximumThreads: 16)
    /// A peer can send a descriptor whose close blocks for as long as it likes, so closing must hold up nothing else.
    private static let discarding: Workers = Workers(maximumThreads: 16)

    private let maximumThreads: Int
    private let lock: RecursiveLock = RecursiveLock()
    private let arrival: UnsafeMutablePointer<pthread_cond_t> = .allocate(capacity: 1)
    private var jobs: Queue<@Sendable () -> Void> = Queue()
    private var threads: Int = 0
    private var idleThreads: Int = 0

    private init(maximumThreads: Int) {
        self.maximumThreads = maximumThreads
        pthread_cond_init(arrival, nil)
    }

    package static func submit(_ job: @escaping @Sendable () -> Void) {
        if !shared.enqueue(job) { job() }
    }

    /// Whether so many closes wait that no peer should be given the means to add to them.
    package static var isDiscardingBackedUp: Bool { discarding.lock.withLock { discarding.jobs.count >= 128 } }

    /// Drops the last reference to something on a worker, where its release may block.
    package static func discard(_ value: consuming some Sendable) {
        let box = Guarded(Optional(consume value))
        _ = discarding.enqueue { _ = box.withLock { $0.take() } }
    }

    /// Runs `work` on a worker. The function that it is given throws once the calling task has been cancelled.
    package static func run<Result: Sendable>(
        _ work: @escaping @Sendable (_ checkCancellation: () throws -> Void) throws -> Result
    ) async throws -> Result {
        let isCancelled = Guarded(false)
        return try await withTaskCancellationHandler {
            try await withCheckedThrowingContinuation { continuation in
                submit {
                    continuation.resume(
                        with: Swift.Result {
                            try work { if isCancelled.value { throw AppKineticsError(wrapping: CancellationError()) } }
                        })
                }
            }
        } onCancel: {
            isCancelled.withLock { $0 = true }
        }
    }

    /// False where the system has no thread to give.
    private func enqueue(_ job: @escaping @Sendable () -> Void) -> Bool {
        lock.withLock {
            if jobs.count >= idleThreads, threads < maximumThreads,
                (try? startThread(named: "kinetics-worker", { self.work() })) != nil
            {
                threads += 1
            }
            guard threads > 0 else { return false }
            jobs.append(job)
            pthread_cond_signal(arrival)
            return true
        }
    }

    private func work() {
        while true {
            lock.withLock {
                idleThreads += 1
                while jobs.isEmpty { pthread_cond_wait(arrival, lock.mutex) }
                idleThreads -= 1
                return jobs.popFirst()
            }?()
        }
    }
}

/// A value that threads share. It is `@unchecked Sendable` because the value is reached only under its lock.
@usableFromInline
package final class Guarded<State>: @unchecked Sendable {
    @usableFromInline let lock: RecursiveLock = RecursiveLock()
    @usableFromInline var state: State

    @inlinable package init(_ state: State) { self.state = state }

    @inlinable package var value: State { lock.withLock { state } }

    @inlinable package func withLock<Result>(_ body: (inout State) throws -> Result) rethrows -> Result {
        try lock.withLock { try body(&state) }
    }
}
