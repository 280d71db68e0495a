import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The processes that have subscribed to topics, and what subscribers have missed and not yet been told.
///
/// Those of the last broker stay listed until they are back, so that an event published meanwhile waits for them.
final class Subscriptions {
    private typealias Key = SubscriberRecord.Key

    /// Reports that a process of the last broker's is back, or has been given up.
    let returns: Changes<Void> = Changes()
    private let roll: SubscriberRoll
    private let registry: Registry
    private let host: any ProcessWatching
    private var records: [Key: SubscriberRecord] = [:]
    private var connections: [Key: Connection] = [:]
    private var absences: [Key: Absence] = [:]
    private var byTopic: [String: Set<Key>] = [:]
    private var processCounts: [String: Int] = [:]
    /// Connections that were not reading when they missed events.
    private var owed: Set<ObjectIdentifier> = []

    init(roll: SubscriberRoll, registry: Registry, clients: Clients, on host: any ProcessWatching) {
        self.roll = roll
        self.registry = registry
        self.host = host
        let loaded = roll.load()
        loaded.forEach(list)
        for record in loaded {
            if let process = record.endpoint?.process { awaitReturn(of: process, as: record.key) }
        }
        clients.changes.subscribe(self) { $0.apply($1) }
        registry.appChanges.subscribe(self) { subscriptions, change in
            guard change.new?.activation == nil || change.new?.registration.topics == nil else { return }
            subscriptions.remove(Key(bundleID: change.bundleID, instance: nil))
        }
    }

    func stop() { absences = [:] }

    var topics: some Collection<String> { byTopic.keys }

    func processes(subscribedTo topic: String) -> [SubscriberRecord] {
        byTopic[topic]?.compactMap { records[$0] } ?? []
    }

    func connection(of endpoint: Endpoint) -> Connection? { connections[Key(endpoint)] }

    func isReturning(_ endpoint: Endpoint) -> Bool { absences[Key(endpoint)] != nil }

    func hasRoom(for endpoint: Endpoint) -> Bool {
        records[Key(endpoint)] != nil || processCounts[endpoint.bundleID, default: 0] < Limits.subscribersPerApp
    }

    // MARK: Missed events

    /// Returns false unless that process still wants such events.
    func tell(_ endpoint: Endpoint, of notice: EventsMissed) -> Bool {
        guard records[Key(endpoint)]?.wants(notice.topic, from: notice.sender) == true else { return false }
        deliver([notice], to: Key(endpoint))
        return true
    }

    /// For a registered app. Its resident subscriber is told, or else the next one.
    func tell(app bundleID: String, of notice: EventsMissed) {
        let resident = processes(subscribedTo: notice.topic).first {
            $0.key.bundleID == bundleID && $0.isResident && $0.wants(notice.topic, from: notice.sender)
        }
        deliver([notice], to: resident?.key ?? Key(bundleID: bundleID, instance: nil))
    }

    func sendIfOwed(to connection: Connection) {
        guard !owed.isEmpty, owed.contains(ObjectIdentifier(connection)), let endpoint = connection.endpoint else {
            return
        }
        deliver([], to: Key(endpoint))
    }

    /// Counts are added up while the process is not reading, so that publishers cannot fill its queue with them.
    private func deliver(_ notices: [EventsMissed], to key: Key) {
        var record = records[key] ?? SubscriberRecord(key: key)
        let wasHolding = !record.missed.isEmpty
        for notice in notices { record.add(notice) }
        guard let connection = connections[key], !connection.transport.isBlocked else {
            if let connection = connections[key] { owed.insert(ObjectIdentifier(connection)) }
            if !notices.isEmpty { store(record) }
            return
        }
        owed.remove(ObjectIdentifier(connection))
        for notice in exchange(&record.missed, with: []) { connection.send(notice) }
        if wasHolding { store(record) }
    }

    /// What the app missed while nothing ran goes to the process that now answers for it.
    private func takeMissedByApp(for record: SubscriberRecord) -> [EventsMissed] {
        let key = Key(bundleID: record.key.bundleID, instance: nil)
        guard record.isResident, var app = records[key] else { return [] }
        let taken = app.missed.filter { record.wants($0.topic, from: $0.sender) }
        app.missed.removeAll { record.wants($0.topic, from: $0.sender) }
        if app.missed.isEmpty {
            remove(key)
        } else if !taken.isEmpty {
            store(app)
        }
        return taken
    }

    // MARK: Coming and going

    private func apply(_ change: Clients.Change) {
        switch change {
        case .announced(let connection):
            guard connection.isOpen, let endpoint = connection.endpoint else { return }
            update(endpoint, from: connection)
            if absences.removeValue(forKey: Key(endpoint)) != nil { returns.report(()) }
        case .departed(let connection, let endpoint):
            owed.remove(ObjectIdentifier(connection))
            if connections[Key(endpoint)] === connection { dismiss(Key(endpoint)) }
        }
    }

    private func update(_ endpoint: Endpoint, from connection: Connection) {
        let key = Key(endpoint)
        let presence = connection.presence
        guard let interests = presence.interests, !interests.isEmpty, hasRoom(for: endpoint),
            connection.features?.contains(.topics) == true
        else {
            dismiss(key)
            return
        }
        var record = records[key] ?? SubscriberRecord(key: key)
        if record.endpoint != endpoint || record.interests != interests || record.isResident != presence.isResident {
            record.endpoint = endpoint
            record.interests = interests
            record.isResident = presence.isResident
            record.missed.removeAll { notice in !interests.contains { $0.topic == notice.topic } }
            store(record)
        }
        connections[key] = connection
        deliver(takeMissedByApp(for: record), to: key)
    }

    private func awaitReturn(of process: ProcessID, as key: Key) {
        absences[key] = Absence(of: process, on: host) { [unowned self] in
            // A stopped process is back as soon as it is continued, and is then owed the count of what it missed.
            if process.isStopped == true {
                awaitReturn(of: process, as: key)
            } else {
                absences[key] = nil
                dismiss(key)
            }
            returns.report(())
        }
        if absences[key] == nil { dismiss(key) }
    }

    /// What a registered app's process was never told is kept for the next one.
    private func dismiss(_ key: Key) {
        guard let record = records[key] else { return }
        remove(key)
        let registered = registry.apps[key.bundleID]?.registration.topics ?? []
        for notice in record.missed where record.isResident && registered.contains(notice.topic) {
            tell(app: key.bundleID, of: notice)
        }
    }

    // MARK: The table

    private func store(_ record: SubscriberRecord) {
        unlist(record.key)
        list(record)
        roll.save(record)
    }

    private func remove(_ key: Key) {
        if let connection = connections.removeValue(forKey: key) { owed.remove(ObjectIdentifier(connection)) }
        if let record = unlist(key) { roll.remove(record) }
    }

    private func list(_ record: SubscriberRecord) {
        records[record.key] = record
        for interest in record.interests { byTopic[interest.topic, default: []].insert(record.key) }
        if record.endpoint != nil { processCounts[record.key.bundleID, default: 0] += 1 }
    }

    @discardableResult
    private func unlist(_ key: Key) -> SubscriberRecord? {
        guard let record = records.removeValue(forKey: key) else { return nil }
        for interest in record.interests {
            byTopic[interest.topic]?.remove(key)
            if byTopic[interest.topic]?.isEmpty == true { byTopic[interest.topic] = nil }
        }
        if record.endpoint != nil { processCounts[key.bundleID]? -= 1 }
        return record
    }
}
