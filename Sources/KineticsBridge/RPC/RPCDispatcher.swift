import AppKinetics
import KineticsProtocol
import KineticsSystem

/// Carries out the lines that a client writes, in their order, and bounds what they can make this process hold.
final class RPCDispatcher {
    private struct Running {
        let id: Value?
        let method: String
        let bytes: Int
        let isRead: Bool
        let task: Task<Void, Never>
    }

    /// A line up to this long is parsed on the loop, in about the time that a trip to a worker thread takes.
    private static let shortLineBytes: Int = 16 << 10
    /// A notification cannot be refused, so past these the client is not read until some have been carried out.
    private static let mostNotifications: Int = 256
    private static let mostNotificationBytes: Int = 1 << 20
    /// A short line can ask for many megabytes of a file, and those count as unread only once they have been read.
    private static let mostReads: Int = 4
    /// A client that prints its own log in the wrong place must not flood this one, whose reader may have stopped.
    private static let mostComplaints: Int = 20

    /// Reports that an operation has ended.
    let endings: Changes<Void> = Changes()
    private let bridge: Bridge
    private let requests: OpenRequests
    private let input: LineReader
    private let output: RPCOutput
    private let loop: EventLoop
    private let log: @Sendable (String) -> Void
    private var running: [Int: Running] = [:]
    private var numbersByID: [Value: Int] = [:]
    private var lastNumber: Int = 0
    private var requestBytes: Int = 0
    private var notificationBytes: Int = 0
    private var reads: Int = 0
    private var complaints: Int = 0
    private var hasClientEnded: Bool = false
    private var isPausedForOperations: Bool = false
    private var isPausedForOutput: Bool = false

    init(
        bridge: Bridge, requests: OpenRequests, input: LineReader, output: RPCOutput, on loop: EventLoop,
        log: @escaping @Sendable (String) -> Void
    ) {
        self.bridge = bridge
        self.requests = requests
        self.input = input
        self.output = output
        self.loop = loop
        self.log = log
    }

    var isIdle: Bool { running.isEmpty }

    func cancelOperations(where isUnwanted: (_ method: String) -> Bool) {
        for operation in running.values where isUnwanted(operation.method) { cancel(operation) }
    }

    /// What is left in the pipe is little, and the requests that it does not answer must fail without delay.
    func noteEndOfClient() {
        hasClientEnded = true
        input.noteEndOfWriter()
        pauseOrResumeForOperations()
    }

    func receive(_ line: LineSplitter.Line) {
        guard !line.isCut else {
            let cause =
                "The line is over \(Limits.parameterJSONBytes.byteSize). Send large data as an attachment, by its path."
            refuse(line, with: RPCError(AppKineticsError(.limitExceeded, cause), code: RPCError.parseError))
            pauseWhileOutputIsUnread()
            return
        }
        guard line.bytes.count > Self.shortLineBytes else {
            dispatch(Self.parse(line), from: line)
            return
        }
        input.pause()
        let bound = LoopBound(self, on: loop)
        Workers.submit {
            let message = Self.parse(line)
            bound.post { dispatcher in
                dispatcher.dispatch(message, from: line)
                dispatcher.input.resume()
            }
        }
    }

    private static func parse(_ line: LineSplitter.Line) -> Result<RPCMessage, RPCMessage.Fault> {
        Result { () throws(RPCMessage.Fault) in try RPCMessage(line: line.bytes) }
    }

    private func dispatch(_ message: Result<RPCMessage, RPCMessage.Fault>, from line: LineSplitter.Line) {
        switch message {
        case .success(.request(let id, let method, let params)):
            do {
                try start(method, params, id: id, bytes: line.bytes.count)
            } catch {
                fail(method, id: id, with: Self.refusal(because: error))
            }
        case .success(.answer(let id, let outcome)):
            let isKnown =
                id.integer.map { requests.answer(Int($0), with: outcome.mapError(\.forCaller), through: bridge) }
                ?? false
            // Two programs that answered each other's errors would never stop.
            guard !isKnown, case .success = outcome else { break }
            refuse(line, with: RPCMessage.Fault(#"The "id" of this answer is that of no request."#).error)
        case .failure(let fault): refuse(line, id: fault.id, with: fault.error)
        }
        pauseWhileOutputIsUnread()
    }

    private func refuse(_ line: LineSplitter.Line, id: Value = .null, with error: RPCError) {
        // Why a line is no JSON may quote it, so only the client hears that.
        let cause = error.code == RPCError.invalidRequest ? " \(error.message)" : ""
        complain("Line \(line.number) is no JSON-RPC message, and was answered with the error \(error.code).\(cause)")
        output.write(.answer(id: id, .failure(error)))
    }

    private func complain(_ complaint: String) {
        complaints += 1
        if complaints < Self.mostComplaints {
            log(complaint)
        } else if complaints == Self.mostComplaints {
            log("\(complaint) Further faults are not reported here.")
        }
    }

    // MARK: Operations

    private func start(_ method: String, _ params: Value, id: Value?, bytes: Int) throws {
        if let id { try checkRoom(for: id, bytes: bytes) }
        let work = try prepare(method, params, id: id)
        lastNumber += 1
        let bound = LoopBound(self, on: loop)
        let perform: @Sendable () async -> Void = { [bridge, output] in
            do {
                let result = try await work()
                if let id {
                    await output.send(.answer(id: id, .success(result)))
                } else {
                    bridge.handles.release(namedIn: result)
                }
            } catch {
                bound.withLock { $0.fail(method, id: id, with: RPCError(error)) }
            }
        }
        let body: @Sendable () async -> Void = { [app = bridge.app, number = lastNumber] in
            // The app neither idles nor closes under an operation, apart from one that may wait for ever.
            if method == "next" {
                await perform()
            } else {
                await app.whileBusy(perform)
            }
            bound.withLock { $0.forget(number) }
        }
        let task = Task(executorPreference: loop, operation: body)
        let isRead = bridge.readsFile(method)
        running[lastNumber] = Running(id: id, method: method, bytes: bytes, isRead: isRead, task: task)
        if isRead { reads += 1 }
        if let id {
            numbersByID[id] = lastNumber
            requestBytes += bytes
        } else {
            notificationBytes += bytes
        }
        pauseOrResumeForOperations()
    }

    private func prepare(_ method: String, _ params: Value, id: Value?) throws -> Bridge.Work {
        if method == "cancel" {
            guard let target = params["id"] else {
                throw AppKineticsError(.invalidArgument, #"The field "params.id" is missing."#)
            }
            if let operation = numbersByID[target].flatMap({ running[$0] }) { cancel(operation) }
            return { .null }
        }
        do {
            return try bridge.prepare(method, arguments: params) { [output] in Self.pass($0, of: id, to: output) }
        } catch  where !bridge.has(method) {
            throw RPCError(error, code: RPCError.methodNotFound)
        }
    }

    private func checkRoom(for id: Value, bytes: Int) throws {
        guard numbersByID[id] == nil else { throw RPCMessage.Fault("A request with this id is still open.").error }
        guard numbersByID.count < Limits.operationsPerClient, requestBytes + bytes <= Limits.requestBytesPerConsumer
        else {
            throw AppKineticsError(
                .limitExceeded, "This program has too many operations under way. Wait for some to end.")
        }
    }

    private func forget(_ number: Int) {
        guard let operation = running.removeValue(forKey: number) else { return }
        if let id = operation.id {
            numbersByID[id] = nil
            requestBytes -= operation.bytes
        } else {
            notificationBytes -= operation.bytes
        }
        if operation.isRead { reads -= 1 }
        pauseWhileOutputIsUnread()
        pauseOrResumeForOperations()
        endings.report(())
    }

    /// Cancelling runs the task's own code, which must not run under the lock.
    private func cancel(_ operation: Running) { loop.post { [task = operation.task] in task.cancel() } }

    private static func refusal(because error: any Error) -> RPCError {
        if let error = error as? RPCError { return error }
        let isMalformed = (error as? AppKineticsError)?.code == .invalidArgument
        return RPCError(error, code: isMalformed ? RPCError.invalidParams : nil)
    }

    private func fail(_ method: String, id: Value?, with error: RPCError) {
        if let id {
            output.write(.answer(id: id, .failure(error)))
        } else if error.code != AppKineticsError.Code.cancelled.rawValue {
            // An unknown name could be anything that the client holds.
            let subject = bridge.has(method) ? "The notification \(method.quoted)" : "A notification"
            complain("\(subject) failed with the error \(error.code). Give it an id to learn why.")
        }
    }

    private static func pass(_ progress: CallProgress, of id: Value?, to output: RPCOutput) {
        guard let id, output.queuedBytes < Limits.windowBytes else { return }
        let note: Value = ["id": id, "fraction": .double(progress.fraction), "message": .string(progress.message)]
        output.write(.request(id: nil, method: "progress", params: note))
    }

    // MARK: Holding the client back

    private func pauseOrResumeForOperations() {
        let notifications = running.count - numbersByID.count
        let hasTooMany = notifications >= Self.mostNotifications || notificationBytes >= Self.mostNotificationBytes
        let isFull = reads >= Self.mostReads || (hasTooMany && !hasClientEnded)
        guard isFull != isPausedForOperations else { return }
        isPausedForOperations = isFull
        if isFull {
            input.pause()
        } else {
            input.resume()
        }
    }

    private func pauseWhileOutputIsUnread() {
        guard !isPausedForOutput, output.queuedBytes > Limits.unreadAnswerBytes else { return }
        isPausedForOutput = true
        input.pause()
        loop.spawn { [self] in
            try? await output.wait(untilQueuedIsAtMost: Limits.unreadAnswerBytes / 2)
            isPausedForOutput = false
            input.resume()
        }
    }
}
