import AppKinetics
import KineticsBridge
import KineticsProtocol
import KineticsSystem

extension Invocation {
    /// A session with the `serve` that has started this command. Nil where there is none for this app and home, or
    /// where it does not let this process in.
    func reachServe(of bundleID: String) async throws -> Descriptor? {
        guard Environment[LaunchEnvironment.serveApp] == bundleID,
            let path = Environment[LaunchEnvironment.serveSocket],
            let socket = try? UnixSocket.connect(to: path), let greeting = try await readGreeting(from: socket),
            greeting.bundleID == bundleID, try greeting.home == home.run
        else { return nil }
        if let refusal = greeting.refusal { throw RPCError(reading: refusal).forClient }
        return socket
    }

    /// Nothing follows it until the command has asked for something, so no read takes too much.
    private func readGreeting(from socket: Descriptor) async throws -> ServeSocket.Greeting? {
        var line: [UInt8] = []
        var block = [UInt8](repeating: 0, count: 4096)
        while line.last != 0x0A {
            try await loop.ready(socket, for: .readable)
            guard let count = try? block.withUnsafeMutableBytes(socket.readSome), count > 0 else { return nil }
            line += block[..<count]
        }
        return try JSONReader.read(line, source: "The greeting of serve").decode(ServeSocket.Greeting.self)
    }
}
