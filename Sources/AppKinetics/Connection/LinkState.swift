import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// Hears what comes over a link that has attached.
protocol LinkListener: AnyObject {
    func received(_ frame: Frame) throws
    func received(_ notice: ControlMessage, descriptors: [Descriptor]) throws
    func linkEnded(because reason: AppKineticsError)
}

/// The part of a `BrokerLink` that belongs to the loop. It reads the stream, and pairs answers with their requests.
final class LinkState: FrameStreamDelegate {
    let stream: FrameStream
    var listener: (any LinkListener)?
    var onNotice: ((ControlMessage) -> Void)?
    var onEnd: ((AppKineticsError) -> Void)?
    var welcome: Welcome?

    private var assembler: ControlAssembler = ControlAssembler()
    private var greetingReply: Promise<[UInt8]>?
    private var pending: [Int: Promise<ControlMessage>] = [:]
    private var lastRequest: Int = 0
    private var endReason: AppKineticsError?
    private var timedWaits: Int = 0
    private var silenceAlarm: Alarm?

    init(_ stream: FrameStream, on loop: EventLoop) {
        self.stream = stream
        silenceAlarm = Alarm(on: loop) { [unowned self] in
            let message = "The broker did not answer within \(Limits.handshake.inSeconds). Restart it."
            end(because: AppKineticsError(.brokerUnavailable, message))
        }
    }

    /// Until the matching `endTimedWait`, the link ends if the broker is silent for too long. Answers come in order, so
    /// a request may wait longer than that behind others, as long as they are being answered.
    func beginTimedWait() {
        timedWaits += 1
        silenceAlarm?.set(noLaterThan: .now + Limits.handshake)
    }

    func endTimedWait() {
        timedWaits -= 1
        if timedWaits == 0 { silenceAlarm?.cancel() }
    }

    /// Sends a hello or a handshake message.
    func beginGreeting(_ kind: Frame.Kind, _ payload: [UInt8]) throws -> Promise<[UInt8]> {
        if let endReason { throw endReason }
        let reply = Promise<[UInt8]>()
        greetingReply = reply
        stream.send(Frame.make(kind, payload: payload))
        return reply
    }

    func begin(_ request: some ControlRequest) throws -> Promise<ControlMessage> {
        if let endReason { throw endReason }
        lastRequest += 1
        for frame in try ControlMessage(request, id: lastRequest).frames() { stream.send(frame) }
        let answer = Promise<ControlMessage>()
        pending[lastRequest] = answer
        return answer
    }

    func end(because reason: AppKineticsError) {
        guard endReason == nil else { return }
        endReason = reason
        stream.close()
        greetingReply.take()?.fail(reason)
        for answer in pending.values { answer.fail(reason) }
        pending = [:]
        listener.take()?.linkEnded(because: reason)
        onEnd.take()?(reason)
        onNotice = nil
    }

    // MARK: FrameStreamDelegate

    func received(_ frame: Frame) throws {
        switch frame.kind {
        case .channel: try listener?.received(frame)
        case .hello, .handshake: greetingReply.take()?.succeed(Array(frame.payload))
        case .control, .controlPart:
            guard let message = try assembler.add(frame, limit: Limits.parameterBytes) else { return }
            try received(message, descriptors: frame.descriptors)
        // A later broker may send more kinds.
        case nil: break
        }
    }

    func streamEnded(error: AppKineticsError?) {
        let hangUp = AppKineticsError(
            .brokerUnavailable, "The broker closed the connection. See whether it runs with: appkinetics status")
        end(because: error ?? hangUp)
    }

    private func received(_ message: ControlMessage, descriptors: [Descriptor]) throws {
        if message.op == Refused.name { throw try message.content(Refused.self).error.asAppKineticsError }
        if let id = message.id {
            if timedWaits > 0 { silenceAlarm?.set(after: Limits.handshake) }
            pending.removeValue(forKey: id)?.succeed(message)
        } else {
            onNotice?(message)
            try listener?.received(message, descriptors: descriptors)
        }
    }
}
