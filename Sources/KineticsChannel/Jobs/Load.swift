import KineticsModel
import KineticsProtocol

/// Requests that a provider is working on.
struct Load {
    var requests: Int = 0
    var bytes: Int = 0

    mutating func add(requests: Int, bytes: Int) {
        self.requests += requests
        self.bytes += bytes
    }
}

/// One consumer app's load, across all its channels.
final class ConsumerLoad {
    var total: Load = Load()
    private let bundleID: String

    init(of bundleID: String) { self.bundleID = bundleID }

    func check() throws {
        guard total.requests > Limits.requestsPerConsumer || total.bytes > Limits.requestBytesPerConsumer else {
            return
        }
        throw AppKineticsError(
            .limitExceeded,
            "\(bundleID) has more requests in progress with this provider than it may. Wait for some to end.")
    }
}
