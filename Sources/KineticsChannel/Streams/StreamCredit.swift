import KineticsProtocol

/// How both ends count a stream's credit. It is apart from the channel's, so an unread stream holds up nothing else.
enum StreamCredit {
    static var window: UInt64 { UInt64(Limits.streamWindowBytes) }
    /// About what a message takes in its reader, however short it is.
    private static var bytesPerMessage: UInt64 { 256 }

    /// An item with attachments costs a whole window, so that a stream has only one such item unread.
    static func cost(bytes: Int, hasAttachments: Bool) -> UInt64 {
        UInt64(bytes) + bytesPerMessage + (hasAttachments ? window : 0)
    }
}
