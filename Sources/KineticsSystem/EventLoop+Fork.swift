import Glibc

/// The three steps of `pthread_atfork`, for a host program that forks.
extension EventLoop {
    package func prepareToFork() { enter() }

    package func resumeAfterFork() { leave() }

    /// A child that kept the sockets open would hide its parent's exit from the broker and from callers. The loop stays
    /// locked, and must not be used again.
    package func hangUpInForkedChild() {
        for number in watches.indices where watches[number] != nil { Glibc.close(Int32(number)) }
    }
}
