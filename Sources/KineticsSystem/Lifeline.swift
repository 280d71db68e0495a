import CLinux
import Glibc

/// Has the kernel kill a process group when this process ends, however it ends.
///
/// The parent-death signal would not do: it follows the thread that started a child, and misses the child's own
/// children. A lifeline is a pipe of which only this process holds the ends. When one end closes, the kernel signals the
/// owner of the other, and both are set to send the group SIGKILL. Dropping the lifeline lets the group live on.
final class Lifeline: Sendable {
    private let ends: [Descriptor]

    /// Make it before the group, so that a lack of descriptors leaves nothing running.
    init() throws {
        let pipe = try Descriptor.pipe()
        ends = [pipe.reader, pipe.writer]
    }

    deinit {
        for end in ends { _ = fcntl(end.number, F_SETFL, 0) }
    }

    func attach(toGroup group: Int32) throws {
        for end in ends {
            try systemCall("tie a program to this process") { ak_signal_group_on_event(end.number, group, SIGKILL) }
        }
    }
}
