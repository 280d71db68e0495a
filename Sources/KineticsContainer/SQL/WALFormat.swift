/// What has to be known here of SQLite's write-ahead log: a header, then frames of a header and a page each.
enum WALFormat {
    static let headerSize: Int = 32
    static let frameHeaderSize: Int = 24

    /// Nil unless a secure database can have pages of this size.
    static func pageSize(_ size: Int) -> Int? {
        (SQLFile.smallestPage...65536).contains(size) && size.nonzeroBitCount == 1 ? size : nil
    }

    static func pageSize(inHeader header: UnsafeRawBufferPointer) -> Int? {
        pageSize(Int(header.loadUnaligned(fromByteOffset: 8, as: UInt32.self).bigEndian))
    }

    /// The second field is the database's size in a commit frame, and otherwise zero.
    static func isCommit(frameHeader: UnsafeRawBufferPointer) -> Bool {
        frameHeader.loadUnaligned(fromByteOffset: 4, as: UInt32.self) != 0
    }

    /// Only recovery, and a writer that goes over its own frames, read a frame together with its header.
    static func isWholeFrame(_ count: Int) -> Bool { (count - frameHeaderSize).nonzeroBitCount == 1 && count > 512 }
}
