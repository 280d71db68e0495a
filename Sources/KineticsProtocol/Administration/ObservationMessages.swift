import FoundationEssentials

/// `MonitorBatch` notices follow until the connection ends.
package struct StartMonitor: ControlRequest {
    package static let name: String = "monitor"

    package init() {}
}

package struct MonitorBatch: Notice {
    package static let name: String = "calls"

    package var calls: [ObservedCall]
    package var dropped: Int

    package init(calls: [ObservedCall], dropped: Int) {
        self.calls = calls
        self.dropped = dropped
    }
}

/// One line of `appkinetics monitor --json`.
package struct ObservedCall: Codable, Sendable {
    package var sender: String
    package var provider: String
    package var service: String
    package var version: String
    package var method: String
    /// The request and the reply together, without their files.
    package var bytes: Int
    package var attachments: Int
    package var microseconds: Int
    package var outcome: String
    /// It is left out unless it is true.
    package var isStream: Bool?
    /// When it began. A broker of version 1 leaves it out.
    package var time: Date?

    package init(
        sender: String, provider: String, service: String, version: String, method: String, bytes: Int,
        attachments: Int, microseconds: Int, outcome: String
    ) {
        self.sender = sender
        self.provider = provider
        self.service = service
        self.version = version
        self.method = method
        self.bytes = bytes
        self.attachments = attachments
        self.microseconds = microseconds
        self.outcome = outcome
    }
}

package struct FetchLog: ControlRequest {
    package typealias Answer = [AuditEntry]
    package static let name: String = "log"

    package var app: String?
    package var events: [String]
    package var since: Date?
    package var limit: Int

    package init(app: String? = nil, events: [String], since: Date? = nil, limit: Int) {
        self.app = app
        self.events = events
        self.since = since
        self.limit = limit
    }
}

package struct AuditEntry: Codable, Sendable {
    package var time: Date
    package var event: String
    package var app: String?
    package var detail: String
    // Only the event `call` has these.
    package var sender: String?
    package var provider: String?
    package var service: String?
    package var version: String?
    package var method: String?
    package var outcome: String?

    package init(time: Date, event: String, app: String? = nil, detail: String) {
        self.time = time
        self.event = event
        self.app = app
        self.detail = detail
    }
}
