import CLinux
import Glibc

/// The sealed file in memory by which a launched program inherits its app's ticket.
///
/// A descriptor passes through wrappers and namespaces as a variable would. Unlike a variable, it can be kept from the
/// app's children without changing the environment, which is not safe once a process has threads.
package enum TicketFile {
    /// Its usual number. Scripts use 3 to 9 and round numbers for themselves, and shells step around one that is open.
    static let number: Int32 = 29

    private static let mark: [UInt8] = Array("AppKinetics ticket\n".utf8)
    private static let maximumSize: Int = 1024

    /// The ticket that this process has inherited. The first use marks its descriptor close-on-exec.
    package static let claimed: [UInt8]? = Environment[LaunchEnvironment.ticket].flatMap { Int32($0) }.flatMap(claim)

    /// The descriptor has the usual number, or the next that is free.
    package static func make(holding ticket: [UInt8]) throws -> Descriptor {
        let contents = mark + ticket
        let action = "make the app's ticket"
        let made = try systemCall(action) { ak_sealed_memfd("appkinetics-ticket", contents, contents.count) }
        defer { close(made) }
        return Descriptor(try systemCall(action) { fcntl(made, F_DUPFD_CLOEXEC, number) }, name: "the app's ticket")
    }

    /// The variable outlives the descriptor, so the number may by now be any other of the program's. Such a one is left
    /// as it is: only a sealed file is read, and without moving its position.
    package static func claim(_ descriptor: Int32) -> [UInt8]? {
        guard ak_is_sealed(descriptor) else { return nil }
        var contents = [UInt8](repeating: 0, count: maximumSize)
        let count = pread(descriptor, &contents, maximumSize, 0)
        guard count >= mark.count, contents.starts(with: mark) else { return nil }
        _ = fcntl(descriptor, F_SETFD, FD_CLOEXEC)
        return Array(contents[mark.count..<count])
    }
}
