import AppKinetics
import FoundationEssentials
import Glibc
import KineticsSystem

/// Returns from `main`, and has the library read and print a secure file as late in the exit as can be.
@main
enum LateReader {
    private static let app: Guarded<Application?> = Guarded(nil)

    static func main() async throws {
        // Exit handlers run last to first, so this one follows any that the library's work registers.
        atexit { LateReader.readAndWait() }
        let authorized = try await Application.authorize()
        try await authorized.files.write(Data("kept".utf8), to: "note")
        app.withLock { $0 = authorized }
    }

    private static func readAndWait() {
        guard let app = app.value, let done = try? Descriptor.pipe() else { _exit(2) }
        Task(executorPreference: app.executor) {
            do {
                try Descriptor.standardOutput.write(Array(await app.files.read("note")))
            } catch {
                try? Descriptor.standardError.write("\(error)\n")
            }
            try? done.writer.write([0])
        }
        var byte: UInt8 = 0
        _ = try? withUnsafeMutableBytes(of: &byte, done.reader.readSome)
    }
}
