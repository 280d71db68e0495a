import KineticsModel

/// Prints values as they come, one line of JSON each. Those that come together go out in one write.
struct LinePrinter {
    /// What a pipe holds.
    private static let batchBytes: Int = 64 << 10

    private let bar: ProgressBar?
    private var batch: [UInt8] = []

    /// The bar is taken off the screen for each write.
    init(sharingScreenWith bar: ProgressBar? = nil) { self.bar = bar }

    /// With `moreFollows` the line may be kept for the next write, so call `flush` before waiting for anything.
    mutating func print(_ value: Value, moreFollows: Bool) async throws {
        batch.append(contentsOf: value.description.utf8)
        batch.append(0x0A)
        if !moreFollows || batch.count >= Self.batchBytes { try await flush() }
    }

    mutating func flush() async throws {
        guard !batch.isEmpty else { return }
        let bytes = exchange(&batch, with: [])
        bar?.hide()
        defer { bar?.show() }
        try await StandardOutput.write(bytes)
    }
}
