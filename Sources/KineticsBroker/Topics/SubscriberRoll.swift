import KineticsProtocol
import KineticsSystem

/// What the broker knows of one subscribed process, or of a registered app that has missed events while none ran.
struct SubscriberRecord: Codable {
    struct Key: Codable, Hashable {
        let bundleID: String
        /// Nil for the app as a whole.
        let instance: RandomID?

        init(bundleID: String, instance: RandomID?) {
            self.bundleID = bundleID
            self.instance = instance
        }

        init(_ endpoint: Endpoint) { self.init(bundleID: endpoint.bundleID, instance: endpoint.instance) }
    }

    let key: Key
    /// Names its file. A bundle ID may be as long as a file name by itself.
    var id: RandomID = RandomID()
    var endpoint: Endpoint?
    var isResident: Bool = false
    var interests: [Interest] = []
    /// What it could not be told yet, with one entry for each topic and sender.
    var missed: [EventsMissed] = []

    func wants(_ topic: String, from sender: String) -> Bool {
        interests.contains { $0.topic == topic && $0.covers(sender) }
    }

    mutating func add(_ notice: EventsMissed) {
        if let index = missed.firstIndex(where: { $0.topic == notice.topic && $0.sender == notice.sender }) {
            missed[index].count = EventsMissed.sum(missed[index].count, notice.count)
        } else {
            missed.append(notice)
        }
    }
}

/// Keeps the records in the volatile folder, so that the next broker knows of subscribers before they are back.
/// Losing one costs its process the events of that moment.
struct SubscriberRoll {
    private let folder: String

    init(volatileFolder: String) {
        folder = volatileFolder + "/subscribers"
        try? Files.makeFolder(folder)
    }

    /// It removes whatever is no record.
    func load() -> [SubscriberRecord] {
        ((try? Files.list(folder)) ?? []).compactMap { name in
            let file = "\(folder)/\(name)"
            let record = try? Files.read(file, limit: Limits.documentBytes).decodeCBOR(SubscriberRecord.self)
            if let record, path(of: record) == file { return record }
            try? Files.remove(file)
            return nil
        }
    }

    func save(_ record: SubscriberRecord) { try? Files.replace(path(of: record), with: [UInt8](cbor: record)) }

    func remove(_ record: SubscriberRecord) { try? Files.remove(path(of: record)) }

    private func path(of record: SubscriberRecord) -> String { "\(folder)/\(record.id.bytes.hex)" }
}
