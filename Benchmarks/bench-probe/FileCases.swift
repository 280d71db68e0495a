import AppKinetics
import FoundationEssentials
import KineticsSystem

/// A gibibyte as an attachment.
struct FileCases {
    let app: Application
    /// On the same file system as the containers.
    let folder: String

    func all() async throws -> Figures {
        let plain = folder + "/plain"
        let copy = folder + "/copy"
        try await run("head -c 1G /dev/urandom >\"$0\" && sync \"$0\"", plain)
        try await app.files.importFile(plain, to: "large")
        try await app.files.write(Data(count: 1 << 10), to: "small")
        var times: [String: [Double]] = [:]
        // The first round of each only warms up. Each old copy goes just before its successor is made, so that both
        // get memory and blocks that were just in use; on a virtual machine, fresh ones are several times slower.
        for round in 0...5 {
            if round > 0 { try await app.ask("forget") }
            let keeping = try await time("keep", of: "large")
            try Files.remove(copy)
            let copying = try await Stopwatch.time { try await run("cp \"$0\" \"$1\" && sync \"$1\"", plain, copy) }
            guard round > 0 else { continue }
            times["keep_1g_us", default: []].append(keeping)
            times["cp_1g_us", default: []].append(copying)
        }
        try await app.ask("forget")
        try Files.remove(copy)
        for _ in 0..<201 {
            for size in ["large", "small"] {
                times["first_byte_\(size)_us", default: []].append(try await time("peek", of: size))
            }
        }
        try await app.files.remove("large")
        try Files.remove(plain)
        return times.mapValues(\.median)
    }

    private func time(_ method: String, of path: String) async throws -> Double {
        try await Stopwatch.time { try await app.ask(method, attaching: [app.files.attachment(at: path)]) }
    }

    private func run(_ script: String, _ paths: String...) async throws {
        let status = try await Command(["/bin/sh", "-c", script] + paths).start().wait(on: EventLoop.shared())
        guard status == .exited(0) else { throw AppKineticsError(.ioError, "\(script) \(status).") }
    }
}
