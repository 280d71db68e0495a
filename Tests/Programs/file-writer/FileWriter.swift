import AppKinetics
import FoundationEssentials
import KineticsSystem

/// Replaces one file and appends to another, COUNT times, and prints each round's number once both are done.
///
///     file-writer COUNT
@main
enum FileWriter {
    static func main() async throws {
        let files = try await Application.authorize().files
        let log = try await files.open("state/log", for: .appending)
        for round in 1...(Int(Environment.arguments[0]) ?? 1) {
            let line = "PLAINTEXT \(round)\n"
            try await files.write(Data(String(repeating: line, count: 10_000).utf8), to: "state/whole")
            try await log.write(Data(String(repeating: line, count: 500).utf8))
            try Descriptor.standardOutput.write("\(round)\n")
        }
    }
}
