import FoundationEssentials

/// A provider asks whether streams that began under earlier rules may go on.
///
/// The answer has a number for each route: that of the error which ends its streams, or zero.
package struct CheckStreams: ControlRequest {
    package typealias Answer = [UInt8]
    package static let name: String = "checkStreams"
    /// Few enough that the broker answers in a moment.
    package static let mostRoutes: Int = 64

    package var consumer: String
    package var routes: [Data]

    package init(consumer: String, routes: [Data]) {
        self.consumer = consumer
        self.routes = routes
    }
}
