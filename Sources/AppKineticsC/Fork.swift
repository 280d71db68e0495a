import AppKinetics
import Glibc
import KineticsSystem
import Synchronization

/// Notices that this process is the child of a fork. The library's threads are gone there, and the locks that they held
/// stay locked, so each function asks here before it touches an app.
enum Fork {
    static let refusal: AppKineticsError = AppKineticsError(
        .notAuthorized,
        "This process was forked from one that uses AppKinetics, whose threads do not survive a fork. Fork before the first authorization, or have the child exec a program."
    )

    private static let flag: Atomic<Bool> = Atomic(false)
    private static let loop: AtomicLazyReference<EventLoop> = AtomicLazyReference()
    private static let registration: Int32 = pthread_atfork(
        { Fork.parentsLoop?.prepareToFork() }, { Fork.parentsLoop?.resumeAfterFork() },
        {
            Fork.parentsLoop?.hangUpInForkedChild()
            Fork.flag.store(true, ordering: .relaxed)
        })

    static var isChild: Bool { flag.load(ordering: .relaxed) }

    /// Nil in a child, which may fork again.
    private static var parentsLoop: EventLoop? { isChild ? nil : loop.load() }

    static func watch(_ running: EventLoop) throws {
        _ = loop.storeIfNil(running)
        guard registration == 0 else { throw AppKineticsError(errno: registration, "watch for forks") }
    }

    static func check() throws {
        if isChild { throw refusal }
    }
}
