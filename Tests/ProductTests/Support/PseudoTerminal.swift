import Foundation
import KineticsSystem

/// A terminal that a test types on.
final class PseudoTerminal {
    let path: String
    private let keyboard: Descriptor
    private let device: Descriptor
    private let screen: LineReader
    /// All that has been waited for so far.
    private(set) var transcript: String = ""

    init() throws {
        var primary: Int32 = -1
        var secondary: Int32 = -1
        try systemCall("make a terminal") { openpty(&primary, &secondary, nil, nil, nil) }
        keyboard = Descriptor(primary, name: "a terminal")
        device = Descriptor(secondary, name: "a terminal")
        path = try Files.readLink(device.shortPath)
        screen = LineReader(keyboard)
    }

    /// Starts a command with this as its controlling terminal and no askpass program.
    func start(_ words: [String], in world: World, input: String? = nil) throws -> RunningProcess {
        // The leader of a new session acquires the first terminal that it opens.
        let redirection = input == nil ? "exec <\"$0\"" : "exec 9<\"$0\""
        return try world.start(
            ["sh", "-c", redirection + "; exec \"$@\"", path] + words, input: input ?? "",
            variables: ["APPKINETICS_ASKPASS": nil])
    }

    func awaitText(_ text: String) throws { transcript += try screen.read(upTo: text) ?? "" }

    func answer(_ question: String, with text: String) throws {
        try awaitText(question)
        try type(text + "\n")
    }

    func type(_ text: String) throws { try keyboard.write(text) }

    var echoes: Bool {
        var settings = termios()
        return tcgetattr(device.number, &settings) == 0 && settings.c_lflag & tcflag_t(ECHO) != 0
    }
}
