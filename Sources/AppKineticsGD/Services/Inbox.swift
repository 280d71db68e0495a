import AppKinetics
import KineticsCatalog
import KineticsContainer
import KineticsProtocol
import KineticsSystem

/// Turns attachments into paths in the secure store, and paths into attachments.
enum Inbox {
    enum Progress {
        case count(UInt)
        case file(path: String, size: NSNumber)
    }

    /// At most this many of the sender's folders are kept, so that the path stays within the store's limit on depth.
    private static let deepestOriginalPath: Int = 100

    /// Messages are stored one at a time, so that their callbacks come in the order in which they arrived.
    static let queue: DispatchQueue = DispatchQueue(label: "org.appkinetics.gd.inbox")

    static func attachments(at paths: [String], in app: Application) throws -> [Attachment] {
        try Attachment.checkCount(paths.count)
        return try paths.map { text in
            do {
                let place = try StoredPlace(text, in: app.files.store)
                var attachment = Attachment(name: place.names.last ?? "", file: try app.files.store.open(place.path))
                attachment.folder = place.names.dropLast().joined(separator: "/")
                return attachment
            } catch let error as AppKineticsError where error.code == .fileNotFound || error.code == .invalidPath {
                throw AppKineticsError(.invalidParams, "An attachment must be a file in the secure store. \(error)")
            }
        }
    }

    /// Keeps a message's files in a new folder, and returns their paths. On failure nothing is left. Call it on `queue`.
    static func store(
        _ attachments: [Attachment], from sender: String, in app: Application, progress: (Progress) -> Void
    ) throws -> [String] {
        guard !attachments.isEmpty else { return [] }
        let store = app.files.store
        progress(.count(UInt(attachments.count)))
        let folder = try makeFolder(for: sender, in: store)
        do {
            return try attachments.map { attachment in
                let path = try freePath(for: attachment, in: folder, store: store)
                progress(.file(path: path.description, size: NSNumber(value: attachment.size)))
                try store.keep(attachment.file, at: path)
                return path.description
            }
        } catch {
            try? store.remove(folder)
            throw error
        }
    }

    private static func makeFolder(for sender: String, in store: FileStore) throws -> SecurePath {
        let parent = try SecurePath("Inbox").appending(sender)
        try store.makeFolder(parent, intermediates: true)
        var milliseconds = Int64(Date().timeIntervalSince1970 * 1000)
        while true {
            let seconds = ISO8601.string(from: Date(timeIntervalSince1970: Double(milliseconds / 1000))).dropLast().map
            { $0.isNumber ? $0 : "-" }
            let folder = try parent.appending(String(seconds) + "-" + String(1000 + milliseconds % 1000).dropFirst())
            if try ignoring(EEXIST, body: { try store.makeFolder(folder, intermediates: false) }) != nil {
                return folder
            }
            milliseconds += 1
        }
    }

    /// The sender's folders are only ever added as names, so none of them can lead out of `folder`.
    private static func freePath(for attachment: Attachment, in folder: SecurePath, store: FileStore) throws
        -> SecurePath
    {
        func first(_ name: String, in parent: SecurePath, where isUsable: (FileStore.Attributes) -> Bool) throws
            -> SecurePath
        {
            var number = 1
            while true {
                let path = try parent.appending(Path.numbered(name, number))
                if try store.attributes(of: path).map(isUsable) ?? true { return path }
                number += 1
            }
        }
        let names = (attachment.folder ?? "").fields(separatedBy: "/").filter(Path.isLegalName).prefix(
            deepestOriginalPath)
        return try first(attachment.name, in: names.reduce(folder) { try first($1, in: $0, where: \.isFolder) }) { _ in
            false
        }
    }
}

extension Runtime {
    /// Returns the bundle ID, and throws for an app that cannot be called. If the broker does not answer, the address
    /// is accepted, since the request can wait for the broker to return.
    @discardableResult
    func checkAddress(_ address: String, for app: Application) throws -> String {
        do {
            return try wait {
                try await app.session.loop.withTimeout(.seconds(1)) {
                    try await app.session.broker.request(Resolve(address: address)).bundleID
                }
            }
        } catch let error as AppKineticsError where error.code == .timedOut || error.code == .brokerUnavailable {
            return URLScheme.bare(address)
        }
    }
}
