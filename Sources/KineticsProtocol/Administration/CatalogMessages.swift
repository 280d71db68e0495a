import KineticsModel

package struct Discover: ControlRequest {
    package typealias Answer = Discovery
    package static let name: String = "discover"

    /// `SERVICE` or `SERVICE@VERSION`, or nil for any.
    package var service: String?

    package init(service: String? = nil) {
        self.service = service
    }
}

package struct Discovery: Codable, Sendable {
    package var apps: [ServiceProvider]
    package var servers: [ServerProvider]

    package init(apps: [ServiceProvider], servers: [ServerProvider]) {
        self.apps = apps
        self.servers = servers
    }
}

package struct AddDefinition: ControlRequest {
    package static let name: String = "addDefinition"

    package var document: Value

    package init(document: Value) {
        self.document = document
    }
}

package struct RemoveDefinition: ControlRequest {
    package static let name: String = "removeDefinition"

    package var service: ServiceKey

    package init(service: ServiceKey) {
        self.service = service
    }
}

package struct SetDefaultProvider: ControlRequest {
    package static let name: String = "setDefaultProvider"

    package var service: String
    package var bundleID: String?

    package init(service: String, bundleID: String? = nil) {
        self.service = service
        self.bundleID = bundleID
    }
}

package struct FetchPolicy: ControlRequest {
    package typealias Answer = PolicyReport
    package static let name: String = "policy"

    package init() {}
}

package struct PolicyReport: Codable, Sendable {
    /// Every key with the value in force.
    package var settings: [String: Value]
    package var managedKeys: [String]
    package var managedProblem: String?

    package init(settings: [String: Value], managedKeys: [String], managedProblem: String? = nil) {
        self.settings = settings
        self.managedKeys = managedKeys
        self.managedProblem = managedProblem
    }
}

package struct ChangePolicy: ControlRequest {
    package static let name: String = "changePolicy"

    package var settings: [String: Value]
    package var replacesAll: Bool

    package init(settings: [String: Value], replacesAll: Bool) {
        self.settings = settings
        self.replacesAll = replacesAll
    }
}
