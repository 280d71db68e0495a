import CLinux
import Glibc
import KineticsModel

extension Descriptor {
    /// Becomes readable when a name in one of the folders comes, goes, or is written to or changed in mode.
    package static func events(ofFolders paths: [String]) throws -> Descriptor {
        let events = Descriptor(
            try systemCall("watch a folder") { inotify_init1(Int32(IN_CLOEXEC | IN_NONBLOCK)) }, name: "inotify")
        let changes =
            IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE_SELF
            | IN_DELETE_SELF
        for path in paths {
            let native = try path.cString()
            try systemCall("watch \(path.quoted)") { inotify_add_watch(events.number, native, UInt32(changes)) }
        }
        return events
    }
}

extension Watch {
    /// Calls `handler` after each change that `Descriptor.events(ofFolders:)` reports.
    package static func folders(_ events: Descriptor, on loop: EventLoop, handler: @escaping () -> Void) throws -> Watch
    {
        try Watch(events, for: .readable, on: loop) { _ in
            _ = try? events.readSome(into: loop.scratch)
            handler()
        }
    }
}
