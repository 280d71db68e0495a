import CLinux
import Glibc

extension Descriptor {
    /// An eventfd, by which one thread wakes another.
    package static func counter() throws -> Descriptor {
        Descriptor(try systemCall("make an eventfd") { eventfd(0, Int32(EFD_CLOEXEC | EFD_NONBLOCK)) }, name: "eventfd")
    }

    /// Another number for the same open file. The loop watches a number only once, so a reader and a writer need one each.
    package func duplicate() throws -> Descriptor {
        Descriptor(try systemCall("copy \(name)") { fcntl(number, F_DUPFD_CLOEXEC, 0) }, name: name)
    }

    /// The other end of this socket sees the end of its input, and can still write.
    package func endWriting() { shutdown(number, Int32(SHUT_WR)) }
}
