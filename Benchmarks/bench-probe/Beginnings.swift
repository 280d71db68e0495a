import AppKinetics
import KineticsSystem

/// What happens once for each process or channel.
struct Beginnings {
    private static let rounds: Int = 51

    let app: Application

    func all() async throws -> Figures {
        var connecting: [Double] = []
        var opening: [Double] = []
        var launching: [Double] = []
        try await app.ask("echo")
        for _ in 0..<Self.rounds {
            var fresh = app
            connecting.append(try await Stopwatch.time { fresh = try await Application.authorize() })
            opening.append(try await Stopwatch.time { try await fresh.ask("echo") })
            await fresh.close()
        }
        for _ in 0..<Self.rounds {
            let provider = try await app.ask("leave").params.decode(ProcessID.self)
            try await provider.exit(on: EventLoop.shared())
            launching.append(try await Stopwatch.time { try await app.ask("echo") })
        }
        return ["connect_us": connecting.median, "open_us": opening.median, "launch_us": launching.median]
    }
}
