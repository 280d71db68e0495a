import AppKinetics
import KineticsBridge
import KineticsCatalog
import KineticsSystem

/// An `ak_request`. It is `@unchecked Sendable` because what it lends to C is used by one thread at a time, as the
/// header demands, and the rest is constant or guarded.
final class RequestBox: Exported, @unchecked Sendable {
    private struct Cancellation {
        var hasHappened: Bool = false
        var watch: Inbox.Watch?
    }

    /// The names of a provided service, which all its requests share. They never change.
    final class Service: @unchecked Sendable {
        let id: CText
        let version: CText

        init(_ key: ServiceKey) {
            id = CText(key.id)
            version = CText(key.version.description)
        }
    }

    private static let optionKeys: [String] = Content.keys.filter { $0 != "params" }

    let service: Service
    let app: AppBox
    private let job: DirectJob
    private let bridge: Bridge
    private let cancellation: Monitor<Cancellation> = Monitor(Cancellation())
    /// Made for the first item, or for a reply with attachments. A task then carries out all that follows, in order.
    private var steps: OpenRequest?
    private var isAnswered: Bool = false
    /// Its attachments have handles from when it is made.
    private var lentDetails: ValueBox?

    private(set) lazy var sender: CText = CText(request.sender)
    private(set) lazy var method: CText = CText(request.method)
    private(set) lazy var params: ValueBox = ValueBox(request.params)

    init(_ job: DirectJob, for service: Service, in app: AppBox, through bridge: Bridge) {
        self.job = job
        self.service = service
        self.app = app
        self.bridge = bridge
    }

    var request: Request { job.request }

    var details: ValueBox {
        let details = lentDetails ?? ValueBox(.dictionary(bridge.handles.details(of: request)))
        lentDetails = details
        return details
    }

    // MARK: Answering

    func yield(_ params: ValueBox, options: ValueBox) -> TaskBox {
        let sent = startSteps().yield(Result { try content(params, options) })
        let task = TaskBox(of: app)
        task.run(on: app.loop, Operation.doing { try await sent.value })
        return task
    }

    func reply(_ params: ValueBox, options: ValueBox) {
        answer(
            with: Result {
                let isEmpty = try params.checked() == .null && options.checked() == .null
                return isEmpty ? nil : try content(params, options)
            })
    }

    func answer(with outcome: Result<Content?, any Error>) {
        isAnswered = true
        if steps != nil || (try? outcome.get())?.hasAttachments == true {
            startSteps().answer(with: outcome)
        } else {
            job.answer(with: outcome.map { $0.map { Reply(params: $0.params, foreground: $0.foreground) } })
        }
    }

    private func startSteps() -> OpenRequest {
        if let steps { return steps }
        let open = OpenRequest(request)
        steps = open
        let isOpen = job.finish { [self] in try await open.outcome(onAbandon: noteCancellation) }
        if !isOpen { open.close() }
        return open
    }

    func free() {
        if !isAnswered {
            let dropped = AppKineticsError(
                .providerExited, "\(bridge.app.bundleID) has dropped the request unanswered.")
            answer(with: request.expectsReply ? .failure(dropped) : .success(nil))
        }
        if let lentDetails { bridge.handles.release(namedIn: lentDetails.value) }
        cancellation.withLock { app.inbox.forget(&$0.watch) }
    }

    private func content(_ params: ValueBox, _ options: ValueBox) throws -> Content {
        let params = try params.checked()
        let options = try options.checked()
        guard options != .null else { return bridge.contents.content(ofParams: params) }
        var content = try bridge.contents.content(of: Fields(options, at: "options", known: Self.optionKeys))
        content.params = params
        return content
    }

    // MARK: Cancellation

    func isCancelled(within milliseconds: Int32) -> Bool {
        cancellation.wait(milliseconds: app.allowedWait(milliseconds)) { $0.hasHappened ? true : nil } ?? false
    }

    @Sendable
    func noteCancellation() {
        cancellation.changeAndWake { cancellation in
            cancellation.hasHappened = true
            app.inbox.report(&cancellation.watch)
        }
    }

    func watch(tag: UInt64) {
        cancellation.withLock { cancellation in
            app.inbox.forget(&cancellation.watch)
            cancellation.watch = Inbox.Watch(tag: tag)
            if cancellation.hasHappened { app.inbox.report(&cancellation.watch) }
        }
    }
}
