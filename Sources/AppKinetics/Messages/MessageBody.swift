import FoundationEssentials
import KineticsChannel
import KineticsContainer
import KineticsCrypto
import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// The sealed part of a request or reply: a CBOR array of the parameters, then the attachments, then options.
/// What is empty at the end is left out, and what a reader does not know at the end is ignored.
struct MessageBody {
    private struct AttachmentEntry: Codable {
        let name: String
        let size: Int
        let key: Data
        let folder: String?
    }

    var params: Value
    var attachments: [Attachment] = []
    var foreground: Foreground = .noPreference
    /// The name by which a GD consumer knows its request.
    var sendersID: String?
    /// The memory that a received body takes.
    var weight: Int = 0

    var needsPreparing: Bool { !attachments.isEmpty || foreground.preference == .receiver }

    func message(_ kind: ChannelHeader.Kind, route: [UInt8] = []) throws -> OutgoingMessage {
        var writer = CBORWriter()
        guard !attachments.isEmpty || foreground.preference != nil || sendersID != nil else {
            writer.beginArray(count: 1)
            try writer.write(params)
            return OutgoingMessage(kind, route: route, body: writer.encoded)
        }
        var options = foreground.options
        if let sendersID { options["id"] = .string(sendersID) }
        writer.beginArray(count: options.isEmpty ? 2 : 3)
        try writer.write(params)
        try Attachment.checkCount(attachments.count)
        try writer.write(
            Value(
                encoding: attachments.map {
                    AttachmentEntry(name: $0.name, size: $0.size, key: Data($0.file.key.bytes), folder: $0.folder)
                }))
        if !options.isEmpty { try writer.write(.dictionary(options)) }
        return OutgoingMessage(
            kind, route: route, body: writer.encoded, descriptors: attachments.map(\.file.descriptor),
            wantsForeground: foreground == .receiver)
    }
}

extension MessageBody {
    private static let mismatch: AppKineticsError = AppKineticsError(
        .invalidParams, "An attachment has no descriptor, or a name that is not a file name.")

    init(_ message: IncomingMessage, leases: [DescriptorLease]) throws {
        guard !message.lostDescriptors else {
            throw AppKineticsError(
                .limitExceeded,
                "The attachments were lost, because the receiver or the broker had too many open files. Send them again later."
            )
        }
        guard !message.descriptors.contains(where: \.isStandIn) else {
            throw AppKineticsError(
                .invalidParams,
                "An attachment's descriptor is not a regular file. Seal the contents of a pipe, socket or device into a file, and attach that."
            )
        }
        var entries: [AttachmentEntry] = []
        var options: Value?
        var items = 0
        params = try message.body.withUnsafeBytes { bytes in
            var reader = CBORReader(bytes)
            let count = try reader.beginArray()
            let params = count > 0 ? try reader.read() : .null
            items = reader.itemsRead
            if count > 1 {
                let list = try reader.read()
                guard list.array?.count == message.descriptors.count else { throw Self.mismatch }
                entries = try list.decode()
            }
            if count > 2 { options = try reader.read() }
            return params
        }
        weight = message.body.count + items * Value.bytesPerItem
        if let options {
            foreground = Foreground(options: options)
            sendersID = options["id"]?.string
        }
        // A wish for the foreground counts only if it was in the header too, where the broker could refuse it.
        if foreground.preference == .receiver, !message.wantsForeground || message.mark != 0 {
            foreground = .noPreference
        }
        if entries.isEmpty, message.descriptors.isEmpty { return }
        guard entries.count == message.descriptors.count, entries.allSatisfy({ Path.isLegalName($0.name) }) else {
            throw Self.mismatch
        }
        for (entry, (descriptor, lease)) in zip(entries, zip(message.descriptors, leases)) {
            attachments.append(
                Attachment(
                    name: entry.name, folder: entry.folder,
                    file: try SealedFile(descriptor: descriptor, key: Secret(entry.key), size: entry.size), lease: lease
                ))
        }
    }
}
