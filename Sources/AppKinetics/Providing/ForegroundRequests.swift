import KineticsProtocol
import KineticsSystem

/// Answers the requests of `ForegroundService`, which every app takes, by turning them into events.
final class ForegroundRequests: Sendable {
    /// Takes URLs in place of the events, for a script app.
    let urlHandler: Guarded<RequestHandler?> = Guarded(nil)
    private let events: LoopBound<EventBroadcaster>

    init(events: LoopBound<EventBroadcaster>) { self.events = events }

    func handle(_ request: Request) async throws -> Reply? {
        let asked = (service: request.service, method: request.method)
        if asked == ForegroundService.frontRequest {
            events.withLock { $0.relay(Event(kind: .frontRequest, sender: request.sender, version: request.version)) }
            return nil
        }
        let url = asked == ForegroundService.openURL ? request.params["url"]?.string : nil
        guard url != nil || asked == ForegroundService.raise else { throw request.methodNotFound }
        guard request.foreground == .receiver else {
            throw AppKineticsError(.invalidParams, "This request must ask for the foreground.")
        }
        if url != nil, let handler = urlHandler.value { return try await handler(request) }
        events.withLock { $0.relay(request.foreground, from: request.sender, url: url) }
        return nil
    }
}
