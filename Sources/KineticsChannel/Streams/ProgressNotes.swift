import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The progress of one provider's channel's calls. Only the latest of each is kept, and it is sent at a pace that
/// neither a busy handler nor a stopped consumer can turn into a queue.
final class ProgressNotes {
    private unowned let channel: ProviderChannel
    private var latest: [UInt64: CallProgress] = [:]
    /// How many frames the channel had sent with the last note.
    private var framesToConfirm: UInt64 = 0
    private var pause: Alarm?

    init(of channel: ProviderChannel) {
        self.channel = channel
        pause = Alarm(on: channel.context.scheduler) { [unowned self] in sendAll() }
    }

    func note(_ progress: CallProgress, for number: UInt64) {
        latest[number] = progress
        if pause?.isSet == false { sendAll() }
    }

    /// A call's last note goes before its answer, whatever the pace.
    func finish(_ number: UInt64) {
        if let progress = latest.removeValue(forKey: number) { send(progress, for: number) }
    }

    func forget(_ number: UInt64) { latest[number] = nil }

    func stop() {
        latest = [:]
        pause.take()?.cancel()
    }

    private func sendAll() {
        guard let end = channel.end, !latest.isEmpty else { return }
        pause?.set(after: Limits.progressInterval)
        guard end.firstUnacknowledged >= framesToConfirm else { return }
        let notes = exchange(&latest, with: [:])
        for (number, progress) in notes.sorted(by: { $0.key < $1.key }) { send(progress, for: number) }
        framesToConfirm = end.framesSent
    }

    private func send(_ progress: CallProgress, for number: UInt64) {
        channel.closingOnError { try channel.end?.signal(.progress, about: number, body: progress.encoded()) }
        channel.scheduleFlush()
    }
}

extension CallProgress {
    init(decoding body: [UInt8]) throws {
        let note = try CBORReader.decode(body)
        guard let fraction = note[0]?.number, let message = note[1]?.string else {
            throw AppKineticsError.violation("malformed progress")
        }
        self.init(fraction: fraction, message: Self.shortened(message))
    }

    fileprivate func encoded() throws -> [UInt8] {
        try CBORWriter.encode([.double(fraction), .string(Self.shortened(message))])
    }

    private static func shortened(_ message: String) -> String {
        var bytes = 0
        let kept = message.unicodeScalars.prefix { scalar in
            bytes += scalar.utf8.count
            return bytes <= Limits.progressTextBytes
        }
        return String(kept)
    }
}
