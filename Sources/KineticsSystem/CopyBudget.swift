/// Keeps files that an app has made from costing far more to copy than they cost the app, by holes or by hard links.
package struct CopyBudget {
    /// A file system may report blocks late, or keep small files without any.
    private static let allowance: Int = 64 << 20
    private static let blockBytes: Int = 512

    private var left: Int = allowance

    package init() {}

    /// False once the lengths so far are well over twice the space that the files take.
    package mutating func admits(_ file: FileStatus) -> Bool {
        let stored = Int(file.raw.st_blocks) * Self.blockBytes / max(1, Int(file.raw.st_nlink))
        guard file.size <= left + 2 * stored else { return false }
        left += 2 * stored - file.size
        return true
    }
}
