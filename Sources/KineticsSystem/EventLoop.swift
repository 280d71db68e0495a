import CLinux
import Glibc
import KineticsModel
import Synchronization

/// One epoll thread, which is also a task executor.
///
/// The loop's lock guards all state that its watches and timers touch. The loop holds it while it runs them, and
/// drops it to wait and to run tasks. Any thread may take it with `withLock`, so a caller can write to a socket
/// itself rather than wake the loop to do it. Work put off with `deferFlush` runs before the loop next waits, or,
/// on other threads, before the lock is dropped; that is what merges many frames into one write.
///
/// It is `@unchecked Sendable` because it owns that lock. Its own state is under the lock, atomic, or its thread's alone.
@usableFromInline
package final class EventLoop: TaskExecutor, Scheduler, @unchecked Sendable {
    private static let eventsPerWait: Int = 64
    /// Tasks that keep waking each other must not starve the sockets.
    private static let taskRoundsPerTurn: Int = 8
    /// With a second CPU, what so many tasks have sent goes out, so that the peer works while the rest run.
    private let tasksPerFlush: Int = ShortWaits.hasSecondCPU ? 16 : .max

    /// Room for one read. Handlers share it, so an idle connection needs no buffer of its own.
    package let scratch: UnsafeMutableRawBufferPointer = .allocate(byteCount: 320 << 10, alignment: 64)
    package let buffers: BufferPool = BufferPool()
    let poller: Descriptor
    package let timers: TimerQueue
    /// Indexed by descriptor number. Each watch removes itself before it is freed.
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    var watches: [Unmanaged<Watch>?] = []
    var watchGeneration: UInt32 = 0

    private let lock: RecursiveLock = RecursiveLock()
    private let timerDescriptor: Descriptor
    /// What the timer descriptor is set to. Nil once it has gone off, as it then stays readable until it is set again.
    private var armedFor: Instant? = .never
    private var lockDepth: Int = 0
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var flushes: [any Flushable] = []
    private var isFlushUrgent: Bool = false
    private var isFlushHeld: Bool = false
    private var isStopping: Bool = false
    private var ownWatches: [Watch] = []

    /// Tasks that the loop's own thread has resumed. No other thread touches them, so they need no lock.
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var ownJobs: [UnownedJob] = []
    // Tasks are resumed under the runtime's own locks, so work from elsewhere has a lock apart from the state's.
    private let posted: Guarded<[@Sendable () -> Void]> = Guarded([])
    private let hasPosted: Atomic<Bool> = Atomic(false)
    private let isWaiting: Atomic<Bool> = Atomic(false)
    private let doorbell: Descriptor
    private let thread: Atomic<pthread_t> = Atomic(0)

    package init() throws {
        poller = Descriptor(try systemCall("make an event loop") { epoll_create1(Int32(EPOLL_CLOEXEC)) }, name: "epoll")
        doorbell = try Descriptor.counter()
        timerDescriptor = try Descriptor.timer(on: CLOCK_MONOTONIC)
        timers = TimerQueue(guardedBy: lock)
        lock.lock()
        defer { lock.unlock() }
        // Edge-triggered, so that the counter need never be read.
        ownWatches = [
            try Watch(doorbell, for: [.readable, .edgeTriggered], on: self) { _ in },
            try Watch(timerDescriptor, for: .readable, on: self) { [unowned self] _ in
                armedFor = nil
                timers.fire(dueBy: .now)
            },
        ]
    }

    deinit { scratch.deallocate() }

    private static let process: Guarded<EventLoop?> = Guarded(nil)

    /// The loop that the library runs on, started on first use.
    package static func shared() throws -> EventLoop {
        try process.withLock { loop in
            if let loop { return loop }
            let started = try EventLoop()
            try startThread(named: "kinetics-loop") { started.run(polls: true) }
            loop = started
            return started
        }
    }

    @inlinable
    package func withLock<Result>(_ body: () throws -> Result) rethrows -> Result {
        enter()
        defer { leave() }
        return try body()
    }

    /// Stops a debug build unless this thread holds the lock.
    @inlinable package func assertIsLocked() {
        #if DEBUG
            checkLock()
        #endif
    }

    @usableFromInline func checkLock() { lock.assertIsHeld() }

    package var now: Instant { .now }

    @usableFromInline func enter() {
        lock.lock()
        lockDepth += 1
    }

    @usableFromInline func leave() {
        if lockDepth == 1, !isOwnThread { flush() }
        lockDepth -= 1
        lock.unlock()
    }

    /// Runs `body` soon on the loop's thread, without the lock. Safe anywhere, cancellation handlers included.
    package func post(_ body: @escaping @Sendable () -> Void) {
        posted.withLock {
            $0.append(body)
            hasPosted.store(true, ordering: .sequentiallyConsistent)
        }
        if isWaiting.load(ordering: .sequentiallyConsistent), isWaiting.exchange(false, ordering: .relaxed) {
            eventfd_write(doorbell.number, 1)
        }
    }

    @usableFromInline package func enqueue(_ job: consuming ExecutorJob) {
        let job = UnownedJob(job)
        if isOwnThread {
            ownJobs.append(job)
        } else {
            post { [self] in job.runSynchronously(on: asUnownedTaskExecutor()) }
        }
    }

    package func deferFlush(_ target: any Flushable) {
        assertIsLocked()
        flushes.append(target)
    }

    /// Has what was put off run before any task does.
    package func hurryFlush() { isFlushUrgent = true }

    /// Has what was put off wait until all the tasks of this turn have run, unless it is hurried.
    package func holdFlush() { isFlushHeld = true }

    /// Makes `run` return.
    package func stop() { post { self.isStopping = true } }

    /// With `polls`, it does not sleep at once while events follow each other closely. See `ShortWaits`.
    package func run(polls: Bool = false) {
        thread.store(pthread_self(), ordering: .relaxed)
        let events = UnsafeMutablePointer<epoll_event>.allocate(capacity: Self.eventsPerWait)
        defer { events.deallocate() }
        var count: Int32 = 0
        var shortWaits = ShortWaits()
        while true {
            withLock {
                for index in 0..<Int(max(0, count)) { dispatch(events[index]) }
                if isFlushUrgent || !hasWork { flush() }
            }
            // Tasks run before anything is written, so that their frames go out together.
            if hasWork {
                runWork()
                withLock {
                    isFlushHeld = false
                    flush()
                }
            }
            if isStopping { break }
            if polls, !hasWork {
                shortWaits.wait {
                    count = ak_wait(poller.number, events, Int32(Self.eventsPerWait), 0)
                    return count > 0 || hasWork
                } sleeping: {
                    count = wait(for: events)
                }
            } else {
                count = wait(for: events)
            }
        }
        withLock { ownWatches = [] }
        thread.store(0, ordering: .relaxed)
    }

    package var isOwnThread: Bool { pthread_self() == thread.load(ordering: .relaxed) }
    private var hasWork: Bool { !ownJobs.isEmpty || hasPosted.load(ordering: .sequentiallyConsistent) }

    private func wait(for events: UnsafeMutablePointer<epoll_event>) -> Int32 {
        // `post` does the same two steps the other way round, so one of the two sees the other.
        isWaiting.store(true, ordering: .sequentiallyConsistent)
        defer { isWaiting.store(false, ordering: .relaxed) }
        return ak_wait(poller.number, events, Int32(Self.eventsPerWait), hasWork ? 0 : -1)
    }

    private func runWork() {
        for _ in 0..<Self.taskRoundsPerTurn {
            if hasPosted.load(ordering: .relaxed) { for body in takePosted() { body() } }
            let count = ownJobs.count
            guard count > 0 else { return }
            for index in 0..<count {
                let job = ownJobs[index]
                job.runSynchronously(on: asUnownedTaskExecutor())
                if (index + 1).isMultiple(of: tasksPerFlush) { flushEarly() }
            }
            ownJobs.removeFirst(count)
        }
    }

    private func flushEarly() {
        withLock {
            if !isFlushHeld { flush() }
        }
    }

    private func takePosted() -> [@Sendable () -> Void] {
        posted.withLock { bodies in
            defer { bodies = [] }
            hasPosted.store(false, ordering: .relaxed)
            return bodies
        }
    }

    private func dispatch(_ event: epoll_event) {
        // An earlier handler in this batch may have closed the descriptor, and its number may be in use again.
        let token = event.data.u64
        guard let watch = watches[Int(UInt32(truncatingIfNeeded: token))]?.takeUnretainedValue(), watch.token == token
        else { return }
        watch.handler(Watch.Events(rawValue: event.events))
    }

    private func flush() {
        var index = 0
        while index < flushes.count {
            let target = flushes[index]
            target.flush()
            index += 1
        }
        if index > 0 { flushes.removeAll(keepingCapacity: true) }
        isFlushUrgent = false
        armTimer()
    }

    /// One system call a turn at most, and only if the earliest deadline has changed.
    private func armTimer() {
        let earliest = timers.earliest
        guard earliest != armedFor else { return }
        armedFor = earliest
        timerDescriptor.armTimer(at: earliest == .never ? nil : earliest.nanoseconds)
    }
}
