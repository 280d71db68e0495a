import Glibc

/// A thread that starts programs, and lasts as long as the process.
///
/// To the kernel a program's parent is a thread. The program inherits that thread's restrictions, and gets its
/// parent-death signal when that thread ends. It is `@unchecked Sendable` because the semaphores hand its state over.
package final class ParentThread: @unchecked Sendable {
    private let turn: RecursiveLock = RecursiveLock()
    private let given: UnsafeMutablePointer<sem_t> = .allocate(capacity: 1)
    private let done: UnsafeMutablePointer<sem_t> = .allocate(capacity: 1)
    private var job: (() -> Void)?

    package init() throws {
        sem_init(given, 0, 0)
        sem_init(done, 0, 0)
        try startThread(named: "kinetics-parent") { [self] in
            while true {
                Self.wait(for: given)
                job.take()?()
                sem_post(done)
            }
        }
    }

    /// Runs `body` on the thread, and waits for it.
    package func run(_ body: @escaping () -> Void) {
        turn.withLock {
            assert(job == nil, "The thread has not taken the last job.")
            job = body
            sem_post(given)
            Self.wait(for: done)
            assert(job == nil, "The thread has reported a job that it has not taken.")
        }
    }

    private static func wait(for semaphore: UnsafeMutablePointer<sem_t>) {
        while sem_wait(semaphore) != 0 {}
    }
}
