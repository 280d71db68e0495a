/// WAL frames that wait to be sealed together. SQLite writes a frame as a header and a page, neither in line with the
/// file's own pages, so one by one each page would be sealed three times.
///
/// Nobody else reads a frame before its transaction commits, and a commit's header is never held back.
struct FrameBatch {
    private static let headerSize: Int = 24
    private static let limit: Int = 128 << 10

    private(set) var bytes: [UInt8] = []
    private(set) var offset: Int = 0

    /// False where the write cannot wait. The batch must then be written first.
    mutating func take(_ more: UnsafeRawBufferPointer, at place: Int) -> Bool {
        let isHeader = more.count == Self.headerSize
        // The second field is the database's size in a commit frame, and otherwise zero.
        if isHeader, more.loadUnaligned(fromByteOffset: 4, as: UInt32.self) != 0 { return false }
        if isHeader, bytes.isEmpty {
            offset = place
        } else if bytes.isEmpty || place != offset + bytes.count || (isHeader && bytes.count >= Self.limit) {
            return false
        }
        bytes.append(contentsOf: more)
        return true
    }

    mutating func clear() { bytes.removeAll(keepingCapacity: true) }
}
