import KineticsChannel
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The handlers of one simulated process. Each echoes its request after a while, whether or not it was cancelled.
final class SimulatedRunner: RequestRunner {
    private struct Handler: Cancellable {
        unowned let world: Simulation

        func cancel() { world.note("a handler was cancelled") }
    }

    private unowned let world: Simulation
    /// One at a time, since several would be more than a consumer may have in progress.
    private var hasHeavyRequest: Bool = false

    init(in world: Simulation) { self.world = world }

    func refusal(numbered code: Int, of route: Route) -> AppKineticsError {
        AppKineticsError(.notAllowed, "The broker marked a request with \(code).")
    }

    func start(_ request: IncomingMessage, leases: [DescriptorLease], deadline: Instant, on channel: ProviderChannel)
        -> Work?
    {
        let time = world.time
        time.check { try world.handlerRan(for: request, on: channel.id, until: deadline) }
        // A heavy request is said to take so much memory that the channel gives no credit while it runs.
        let isHeavy = time.oneIn(8) && !hasHeavyRequest
        if isHeavy { hasHeavyRequest = true }
        time.after(isHeavy ? 1...20_000 : 1...4000) { [self] in
            if channel.end?.withholdsCredit == true { world.note("credit was withheld") }
            if isHeavy { hasHeavyRequest = false }
            let reply = OutgoingMessage(
                .reply, body: EncodedValue(request.body.array), descriptors: request.descriptors)
            withExtendedLifetime(leases) { channel.finish(request.id, with: reply) }
        }
        return Work(size: isHeavy ? Limits.unansweredBytes + 1 : request.body.count, handler: Handler(world: world))
    }
}
