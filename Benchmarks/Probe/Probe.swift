import AppKinetics
import Foundation
import KineticsSystem

/// The two apps of the benchmark, which use only the public library to talk.
///
///     bench-probe provide             echoes
///     bench-probe consume SECONDS     measures each case for that long, and prints one JSON line
@main
enum Probe {
    static let provider: String = "com.example.bench-provider"
    static let service: String = "com.example.bench"

    static func main() async throws {
        let app = try await Application.authorize()
        guard let seconds = Environment.arguments.dropFirst().first.flatMap(Double.init) else {
            try await app.provide(service) { Reply(params: $0.params) }
            return try await app.waitUntilClosed()
        }
        let clock = Stopwatch(span: .seconds(seconds))
        let small = Value.bytes(Data(count: 64))
        let figures = try await withTaskExecutorPreference(app.executor) {
            try await clock.latency("rtt_64b") {
                try await app.call(provider, service: service, method: "echo", params: small)
            }
        }
        print(Value.dictionary(figures.mapValues(Value.double)))
    }
}
