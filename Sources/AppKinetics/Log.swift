import KineticsSystem

/// Where the library's diagnostics go. Without a handler it prints only why it is waiting for the person, on
/// standard error.
///
/// ```swift
/// Log.handler = { line in print("appkinetics:", line) }
/// ```
public enum Log {
    private static let storage: Guarded<(@Sendable (String) -> Void)?> = Guarded(nil)

    /// Gets one line at a time, with no parameters or secrets in it. It must not block.
    public static var handler: (@Sendable (String) -> Void)? {
        get { storage.value }
        set { storage.withLock { $0 = newValue } }
    }

    package static func note(_ line: @autoclosure () -> String) {
        guard let handler, let loop = try? EventLoop.shared() else { return }
        let text = line().printable
        loop.post { handler(text) }
    }

    /// For what the person has to know even if the app has no handler.
    @Sendable
    package static func tell(_ line: String) {
        guard handler == nil else {
            note(line)
            return
        }
        Workers.submit { try? Descriptor.standardError.write("appkinetics: \(line.printable)\n") }
    }
}
