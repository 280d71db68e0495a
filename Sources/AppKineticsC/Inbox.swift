import AppKinetics
import CLinux
import Glibc
import KineticsSystem

/// What waits for the program to fetch it: requests, and the tags of what has changed.
final class Inbox: Sendable {
    /// First in, first out, where any element can be withdrawn at once.
    private struct Line<Element> {
        private var elements: [Int: Element] = [:]
        private var first: Int = 0
        private var next: Int = 0

        var isEmpty: Bool { elements.isEmpty }

        func contains(_ place: Int) -> Bool { elements[place] != nil }

        mutating func append(_ element: Element) -> Int {
            elements[next] = element
            next += 1
            return next - 1
        }

        @discardableResult
        mutating func withdraw(_ place: Int) -> Element? { elements.removeValue(forKey: place) }

        mutating func popFirst() -> Element? {
            while first < next {
                first += 1
                if let element = withdraw(first - 1) { return element }
            }
            return nil
        }
    }

    private struct State {
        var requests: Line<RequestBox> = Line()
        var changes: Line<UInt64> = Line()
        var endReason: AppKineticsError?
        /// Tasks may still end after the app has, so a main loop must be able to go on waiting.
        var isEndHeard: Bool = false
        /// It is made on first use, so that a program which blocks pays nothing for it.
        var signal: Descriptor?
        var isSignalled: Bool = false

        mutating func updateSignal() {
            let hasNews = !requests.isEmpty || !changes.isEmpty || (endReason != nil && !isEndHeard)
            guard let signal, hasNews != isSignalled else { return }
            isSignalled = hasNews
            if hasNews {
                eventfd_write(signal.number, 1)
            } else {
                var count: eventfd_t = 0
                eventfd_read(signal.number, &count)
            }
        }
    }

    private let state: Monitor<State> = Monitor(State())

    func descriptor() throws -> Int32 {
        try change { state in
            let signal = try state.signal ?? Descriptor.counter()
            state.signal = signal
            return signal.number
        }
    }

    /// Requests that wait can no longer be answered, and are dropped.
    func end(because reason: AppKineticsError) {
        state.changeAndWake { state in
            state.endReason = state.endReason ?? reason
            state.requests = Line()
            state.updateSignal()
        }
    }

    // MARK: Requests

    /// Returns its place.
    func add(_ request: RequestBox) -> Int {
        var place = 0
        state.changeAndWake { state in
            place = state.requests.append(request)
            state.updateSignal()
        }
        return place
    }

    var isIdle: Bool { state.withLock { $0.requests.isEmpty && $0.endReason == nil } }

    func withdrawRequest(at place: Int) { _ = change { $0.requests.withdraw(place) } }

    func nextRequest(milliseconds: Int32) throws -> RequestBox? {
        try state.wait(milliseconds: milliseconds) { state -> Result<RequestBox, AppKineticsError>? in
            defer { state.updateSignal() }
            state.isEndHeard = state.endReason != nil
            return state.endReason.map(Result.failure) ?? state.requests.popFirst().map(Result.success)
        }?.get()
    }

    // MARK: Changes

    /// How a task or a request is watched. Its owner guards it.
    struct Watch {
        let tag: UInt64
        /// Where it was last put in the inbox.
        fileprivate var place: Int?

        init(tag: UInt64) { self.tag = tag }
    }

    /// A tag that is still waiting is not added again.
    func report(_ watch: inout Watch?) {
        guard let known = watch, known.tag != 0 else { return }
        watch?.place = change { state in
            if let place = known.place, state.changes.contains(place) { return place }
            return state.changes.append(known.tag)
        }
    }

    func forget(_ watch: inout Watch?) {
        guard let place = watch.take()?.place else { return }
        change { _ = $0.changes.withdraw(place) }
    }

    func nextChange() -> UInt64? { change { $0.changes.popFirst() } }

    private func change<Result>(_ body: (inout State) throws -> Result) rethrows -> Result {
        try state.withLock { state in
            defer { state.updateSignal() }
            return try body(&state)
        }
    }
}
