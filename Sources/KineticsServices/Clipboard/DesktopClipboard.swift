import AppKinetics
import FoundationEssentials
import KineticsProtocol
import KineticsSystem

/// The desktop's clipboard, through wl-clipboard or xclip.
struct DesktopClipboard: Sendable {
    enum Content: Equatable {
        case empty
        case bytes(Data)
        case tooLarge
        /// The program that has copied does not answer.
        case unknown
    }

    private let reader: [String]
    private let writer: [String]
    private let eraser: [String]

    /// Nil where there is no desktop, or its tool is not installed.
    init?() {
        func isSet(_ variable: String) -> Bool { Environment[variable]?.isEmpty == false }
        if isSet("WAYLAND_DISPLAY"), let copy = Path.program(named: "wl-copy"),
            let paste = Path.program(named: "wl-paste")
        {
            reader = [paste, "--no-newline"]
            writer = [copy]
            eraser = [copy, "--clear"]
        } else if isSet("DISPLAY"), let xclip = Path.program(named: "xclip") {
            reader = [xclip, "-selection", "clipboard", "-out"]
            writer = [xclip, "-selection", "clipboard", "-in"]
            eraser = writer
        } else {
            return nil
        }
    }

    /// Both tools fail where nothing has been copied, so any exit status but 0 counts as that.
    func read() async -> Content {
        guard let outcome = try? await run(reader) else { return .unknown }
        guard let output = outcome.output else { return .tooLarge }
        return outcome.status == .exited(0) && !output.isEmpty ? .bytes(Data(output)) : .empty
    }

    /// Returns whether it has succeeded. No bytes empty it.
    func write(_ data: Data) async -> Bool {
        (try? await run(data.isEmpty ? eraser : writer, input: data))?.status == .exited(0)
    }

    private func run(_ words: [String], input: Data = Data()) async throws -> Command.Outcome {
        let loop = try EventLoop.shared()
        return try await loop.withTimeout(Limits.desktopClipboard) {
            var command = Command(words)
            command.input = try .inMemory(Array(input))
            return try await command.run(on: loop, outputLimit: Limits.clipboardBytes)
        }
    }
}
