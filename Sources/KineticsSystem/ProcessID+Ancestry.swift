import Glibc

extension ProcessID {
    /// A chain of parents cannot loop, but one that is read while processes come and go could seem to.
    private static let mostGenerations: Int = 256

    /// Whether this process has started the one with `pid`, directly or through others that still run.
    package static func isDescendant(_ pid: Int32) -> Bool {
        var current = pid
        for _ in 0..<mostGenerations {
            guard let parent = parent(of: current) else { return false }
            if parent == getpid() { return true }
            current = parent
        }
        return false
    }

    /// The kernel escapes line feeds in a program's name, so that cannot forge the line.
    private static func parent(of pid: Int32) -> Int32? {
        guard let status = try? Files.read("/proc/\(pid)/status", limit: 1 << 20) else { return nil }
        let label = Array("PPid:\t".utf8)
        let line = status.split(separator: 0x0A).first { $0.starts(with: label) }
        return line.flatMap { Int32(String(decoding: $0.dropFirst(label.count), as: UTF8.self)) }
    }
}
