import AppKinetics
import KineticsSystem
import XCTest

/// Progress, from a handler's descriptor to the caller's terminal.
final class ScriptProgressTests: ScriptAppTestCase {
    private let erasure: String = "\r\u{1B}[K"
    private let functions: String = #"say() { printf "$1\n" >&$APPKINETICS_PROGRESS_FD; }; hold() { read -r _ <gate; }"#

    private func startCall(_ options: String, on terminal: PseudoTerminal, columns: Int = 80) throws -> RunningProcess {
        try terminal.start(
            ["sh", "-c", "exec >\(terminal.path) 2>&1; stty cols \(columns); \(call) \(options); echo end"], in: world)
    }

    func testBarIsDrawnAndThenErasedBeforeTheReply() throws {
        let gate = try makeGate("gate")
        try serve("\(functions); say '0.4 Converting'; hold; say Checking; hold; echo 7")
        let terminal = try PseudoTerminal()
        let caller = try startCall("m", on: terminal)
        try terminal.answer(erasure + "[########------------]  40% Converting", through: gate)
        try terminal.answer(erasure + "[########------------]  40% Checking", through: gate)
        try terminal.awaitText("end")
        XCTAssertTrue(terminal.transcript.hasSuffix("Checking\(erasure)7\r\nend"), terminal.transcript.printable)
        try caller.finish()
    }

    func testBarMakesWayForItemsAndErrors() throws {
        let gate = try makeGate("gate")
        try serve("\(functions); say '0.5 Half'; hold; echo 1; hold; exit 3")
        let terminal = try PseudoTerminal()
        let caller = try startCall("m --stream", on: terminal)
        try terminal.answer("50% Half", through: gate)
        try terminal.answer("50% Half", through: gate)
        try terminal.awaitText("status 3")
        assertContains(terminal.transcript, "Half\(erasure)1\r\n\(erasure)[")
        assertContains(terminal.transcript, "Half\(erasure)appkinetics: ")
        try caller.finish()
    }

    func testPeersTextIsEscapedAndCutToTheWidth() throws {
        let gate = try makeGate("gate")
        try serve("\(functions); say '1 \\033[2J日本語日本語日本語日本語'; hold")
        let terminal = try PseudoTerminal()
        let caller = try startCall("m", on: terminal, columns: 24)
        try terminal.answer("100%", through: gate)
        try terminal.awaitText("end")
        XCTAssertEqual(terminal.transcript, "\(erasure)100% \\u001b[2J日本語日\(erasure)null\r\nend")
        try caller.finish()
    }

    func testNothingIsDrawnWithoutATerminal() throws {
        try serve("set -e; \(functions); say '0.4 Converting'; echo 7")
        let ending = try world.shell("\(call) m; \(call) m --stream")
        XCTAssertEqual([ending.output, ending.errors], ["7\n7\n", ""])
    }

    func testFloodTakesBoundedMemoryAndItsLastLineArrives() async throws {
        let server = try serve(
            "{ head -c 256M /dev/zero; yes 0.5 | head -n 50000; printf 'The end'; } >&$APPKINETICS_PROGRESS_FD")
        let latest = Guarded<CallProgress?>(nil)
        _ = try await world.open(consumer).call(provider, service: testService, method: "m", timeout: patience) {
            progress in latest.withLock { $0 = progress }
        }
        XCTAssertEqual(latest.value?.fraction, 0.5)
        XCTAssertEqual(latest.value?.message, "The end")
        assertPeak(try memory("VmHWM", of: server.pid), isUnder: 96 << 20)
    }
}

extension PseudoTerminal {
    /// Lets the handler go on once this text is on the screen.
    fileprivate func answer(_ text: String, through gate: Descriptor) throws {
        try awaitText(text)
        try gate.write("\n")
    }
}
