import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// A request that has been taken before its service has a handler.
final class HeldRequest: Cancellable {
    private enum State {
        case held(Request)
        case running(any Cancellable)
        case dropped
    }

    let service: ServiceKey
    /// Called if the request is cancelled while it is held.
    var onCancel: (() -> Void)?
    private let channel: ProviderChannel
    private let runner: HandlerRunner
    private var state: State

    init(_ request: Request, on channel: ProviderChannel, runner: HandlerRunner) {
        self.channel = channel
        self.runner = runner
        service = request.route.route.service
        state = .held(request)
    }

    var purpose: ChannelPurpose { channel.purpose }

    func start(_ handler: Handler) {
        guard case .held(let request) = state else { return }
        state = .running(runner.run(handler, with: request, on: channel))
    }

    func cancel() {
        switch state {
        case .held(let request):
            state = .dropped
            onCancel?()
            channel.finish(request.origin.number, with: nil)
        case .running(let task): task.cancel()
        case .dropped: break
        }
    }
}
