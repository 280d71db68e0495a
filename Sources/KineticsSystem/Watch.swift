import CLinux
import Glibc

/// Calls a handler while a descriptor is ready, for as long as the watch is kept.
package final class Watch {
    package struct Events: OptionSet, Sendable {
        package static let readable: Events = Events(rawValue: EPOLLIN.rawValue)
        package static let writable: Events = Events(rawValue: EPOLLOUT.rawValue)
        package static let peerClosed: Events = Events(rawValue: EPOLLRDHUP.rawValue)
        package static let edgeTriggered: Events = Events(rawValue: EPOLLET.rawValue)

        package let rawValue: UInt32

        package init(rawValue: UInt32) { self.rawValue = rawValue }

        package var meansEnd: Bool { rawValue & (EPOLLRDHUP.rawValue | EPOLLHUP.rawValue | EPOLLERR.rawValue) != 0 }
    }

    package let descriptor: Descriptor
    let token: UInt64
    let handler: (Events) -> Void
    private let loop: EventLoop
    private var interest: Events

    package init(
        _ descriptor: Descriptor, for interest: Events, on loop: EventLoop, handler: @escaping (Events) -> Void
    ) throws {
        loop.assertIsLocked()
        let slot = Int(descriptor.number)
        loop.watchGeneration &+= 1
        let token = UInt64(loop.watchGeneration) << 32 | UInt64(slot)
        var event = epoll_event(events: interest.rawValue, data: epoll_data_t(u64: token))
        try systemCall("watch \(descriptor.name)") {
            epoll_ctl(loop.poller.number, EPOLL_CTL_ADD, descriptor.number, &event)
        }
        self.descriptor = descriptor
        self.interest = interest
        self.loop = loop
        self.handler = handler
        self.token = token
        while loop.watches.count <= slot { loop.watches.append(nil) }
        loop.watches[slot] = .passUnretained(self)
    }

    deinit {
        loop.withLock {
            epoll_ctl(loop.poller.number, EPOLL_CTL_DEL, descriptor.number, nil)
            loop.watches[Int(descriptor.number)] = nil
        }
    }

    package func change(to newInterest: Events) {
        loop.assertIsLocked()
        guard newInterest != interest else { return }
        interest = newInterest
        rearm()
    }

    /// Has an edge-triggered watch report again, in a later turn, what is still ready.
    package func rearm() {
        var event = epoll_event(events: interest.rawValue, data: epoll_data_t(u64: token))
        epoll_ctl(loop.poller.number, EPOLL_CTL_MOD, descriptor.number, &event)
    }

    /// Takes delivery of `signals` as events. They must be blocked in every thread; see `block`.
    package static func signals(_ signals: [Int32], on loop: EventLoop, handler: @escaping (Int32) -> Void) throws
        -> Watch
    {
        var set = block(signals)
        let number = try systemCall("watch for signals") { signalfd(-1, &set, Int32(SFD_CLOEXEC | SFD_NONBLOCK)) }
        return try Watch(Descriptor(number, name: "signalfd"), for: .readable, on: loop) { _ in
            var info = signalfd_siginfo()
            if read(number, &info, MemoryLayout<signalfd_siginfo>.size) > 0 { handler(Int32(info.ssi_signo)) }
        }
    }

    /// Blocks `signals` in this thread and in those that it starts later.
    @discardableResult
    package static func block(_ signals: [Int32]) -> sigset_t {
        var set = sigset_t()
        sigemptyset(&set)
        for signal in signals { sigaddset(&set, signal) }
        pthread_sigmask(SIG_BLOCK, &set, nil)
        return set
    }
}
