import KineticsSystem

/// Launches an app, or brings its running process to the front. The answer comes once it serves.
package struct StartApp: ControlRequest {
    package typealias Answer = StartedApp
    package static let name: String = "startApp"
    package static let mayTakeLong: Bool = true

    package var bundleID: String
    /// The user's `OpenChannel.displayVariables`.
    package var display: [String: String]
    package var activationToken: String?

    package init(bundleID: String, display: [String: String], activationToken: String?) {
        self.bundleID = bundleID
        self.display = display
        self.activationToken = activationToken
    }
}

package struct StartedApp: Codable, Sendable {
    package var pid: Int32
    package var wasRunning: Bool

    package init(pid: Int32, wasRunning: Bool) {
        self.pid = pid
        self.wasRunning = wasRunning
    }
}

/// Asks the processes that work for an app to close. The answer does not wait for that.
package struct DismissApp: ControlRequest {
    package typealias Answer = DismissedProcesses
    package static let name: String = "dismissApp"

    package var bundleID: String

    package init(bundleID: String) {
        self.bundleID = bundleID
    }
}

package struct DismissedProcesses: Codable, Sendable {
    package var asked: [ProcessID] = []
    /// Those that could not be asked, since they lack the feature `control` or are not authorized yet.
    package var unasked: [ProcessID] = []

    package init() {}
}

/// The user has opened an app that was running already. It needs the feature `control`.
package struct ComeToFront: Notice {
    package static let name: String = "comeToFront"

    package var activationToken: String?

    package init(activationToken: String?) {
        self.activationToken = activationToken
    }
}

/// From a supervisor or a launched `serve` that cannot start its app, as without its sandbox, so that the callers hear why.
package struct ReportLaunchFailure: ControlRequest {
    package static let name: String = "launchFailed"

    package var bundleID: String
    package var cause: String

    package init(bundleID: String, cause: String) {
        self.bundleID = bundleID
        self.cause = cause
    }
}
