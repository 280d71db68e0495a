import AppKinetics
import FoundationEssentials
import KineticsProtocol
import KineticsSystem

/// Input at many times the usual size, and past the limits.
struct SizeCases {
    let app: Application

    func scale(_ what: String, to count: Int) async throws -> Figures {
        try await app.ask("echo")
        let file = try await app.files.attachment(named: "file", contents: Data(count: 1000))
        // The kernel pauses a process for milliseconds each time that it first doubles its table of descriptors.
        if what == "attachments" { try await app.ask("echo", attaching: Array(repeating: file, count: count)) }
        let elapsed = try await Stopwatch.time {
            switch what {
            case "bytes": try await app.ask("echo", .bytes(Data(repeating: 1, count: count)))
            case "keys":
                let entries: [(String, Value)] = (0..<count).map { ("\($0)", 1) }
                try await app.ask("echo", .dictionary(Dictionary(uniqueKeysWithValues: entries)))
            case "attachments": try await app.ask("echo", attaching: Array(repeating: file, count: count))
            case "connections": _ = try await Probe.connect(times: count)
            case "calls":
                try await withThrowingDiscardingTaskGroup { calls in
                    for _ in 0..<count { calls.addTask { try await app.ask("echo") } }
                }
            default: throw AppKineticsError(.invalidArgument, "There is no case \(what.quoted).")
            }
        }
        return ["time_us": elapsed]
    }

    /// The time that the one step too many takes.
    func refusals() async throws -> Figures {
        var figures: Figures = [:]
        let twins = try await Probe.connect(times: Limits.connectionsPerApp - 1)
        figures["connectionsPerApp"] = try await refusal { _ = try await Application.authorize() }
        for twin in twins + [app] { try await twin.ask("echo") }
        for number in 0..<Limits.servicesPerApp { try await app.provide("com.example.s\(number)") { _ in nil } }
        figures["channelsPerApp"] = try await refusal {
            try await app.call(app.bundleID, service: "com.example.s0", method: "any")
        }
        figures["servicesPerApp"] = try await refusal { try await app.provide("com.example.more") { _ in nil } }
        return figures
    }

    private func refusal(_ operation: () async throws -> Void) async throws -> Double {
        try await Stopwatch.time {
            do {
                try await operation()
            } catch let error as AppKineticsError where error.code == .limitExceeded {
                return
            }
            throw AppKineticsError(.invalidArgument, "A step past a limit was not refused.")
        }
    }
}
