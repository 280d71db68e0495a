import Foundation
import KineticsModel
import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// Stands between clients and a world's broker. It records every byte, and can change what the broker delivers.
///
/// Clients reach it by using `home`, whose data folder is the world's own.
final class Tap: Sendable {
    /// Gives the frames to deliver in place of one.
    typealias Tamper = @Sendable (_ frame: [UInt8], ChannelHeader) -> [[UInt8]]

    private final class Leg: FrameStreamDelegate {
        let stream: FrameStream
        var other: Leg?
        private let tap: Tap
        private let isFromBroker: Bool

        init(_ socket: Descriptor, isFromBroker: Bool, tap: Tap) {
            stream = FrameStream(socket, on: tap.loop)
            self.isFromBroker = isFromBroker
            self.tap = tap
        }

        func received(_ frame: Frame) throws {
            let bytes = Array(frame.bytes)
            tap.recording.withLock { $0 += bytes }
            if frame.kind == .control, let name = try Array(frame.payload).decodeCBOR(ControlMessage.self).op {
                tap.onMessage.value?(name)
                if tap.withholdsNotices.value.contains(name) { return }
            }
            let tamper = isFromBroker && frame.kind == .channel ? tap.tamper.value : nil
            for copy in try tamper?(bytes, ChannelHeader(frame)) ?? [bytes] {
                copy.withUnsafeBytes { other?.stream.send($0, descriptors: frame.descriptors, mark: frame.mark) }
            }
        }

        func streamEnded(error: AppKineticsError?) {
            other?.other = nil
            other.take()?.stream.close()
        }
    }

    let home: Home
    let recording: Guarded<[UInt8]> = Guarded([])
    let tamper: Guarded<Tamper?> = Guarded(nil)
    /// Gets the name of each request and notice before it passes.
    let onMessage: Guarded<(@Sendable (String) -> Void)?> = Guarded(nil)
    /// The names of notices that clients do not get.
    let withholdsNotices: Guarded<[String]> = Guarded([])
    private let loop: EventLoop
    private let listeners: Guarded<[Watch]> = Guarded([])

    init(world: World) throws {
        home = try Home(root: world.folder + "/tap")
        loop = try EventLoop.shared()
        for (front, back) in [(home.appSocket, world.home.appSocket), (home.adminSocket, world.home.adminSocket)] {
            try Files.makeFolder(Path.parent(of: front))
            let listener = try UnixSocket.listen(at: front)
            try loop.withLock {
                let watch = try Watch(listener, for: .readable, on: loop) { _ in try? self.join(listener, to: back) }
                listeners.withLock { $0.append(watch) }
            }
        }
        symlink(world.home.data, home.data)
        symlink(world.home.run + "/private", home.run + "/private")
    }

    func close() { loop.withLock { listeners.withLock { $0 = [] } } }

    private func join(_ listener: Descriptor, to path: String) throws {
        let client = Leg(try UnixSocket.accept(from: listener), isFromBroker: false, tap: self)
        let broker = Leg(try UnixSocket.connect(to: path), isFromBroker: true, tap: self)
        client.other = broker
        broker.other = client
        for leg in [client, broker] { try leg.stream.start(delegate: leg) }
    }
}
