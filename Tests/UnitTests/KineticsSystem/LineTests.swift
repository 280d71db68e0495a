import KineticsSystem
import TestSupport
import XCTest

final class LineTests: XCTestCase {
    func testLinesComeBackAsTheyWereWrittenWhereverTheBlocksEnd() {
        var generator = SeededGenerator(state: 14)
        for round in 0..<500 {
            let limit = Int.random(in: 1...20, using: &generator)
            let written = (0..<Int.random(in: 0...8, using: &generator)).map { _ in
                (0..<Int.random(in: 1...30, using: &generator)).map { _ in UInt8.random(in: 14...255, using: &generator)
                }
            }
            var stream = Array(written.joined(separator: [0x0A]))[...]
            if !written.isEmpty, Bool.random(using: &generator) { stream.append(0x0A) }

            var splitter = LineSplitter(limit: limit)
            var lines: [LineSplitter.Line] = []
            while !stream.isEmpty {
                let size = Int.random(in: 0...40, using: &generator)
                splitter.append(stream.prefix(size))
                stream = stream.dropFirst(size)
                while let line = splitter.next() { lines.append(line) }
                XCTAssertLessThanOrEqual(splitter.heldBytes, limit, "round \(round)")
            }
            splitter.end()
            while let line = splitter.next() { lines.append(line) }
            XCTAssertEqual(lines.map(\.bytes), written.map { Array($0.prefix(limit)) }, "round \(round)")
            XCTAssertEqual(lines.map(\.isCut), written.map { $0.count > limit }, "round \(round)")
            XCTAssertEqual(lines.map(\.number), written.indices.map { $0 + 1 }, "round \(round)")
        }
    }

    func testLineWithoutEndIsReportedAsSoonAsItIsOverTheLimit() {
        var splitter = LineSplitter(limit: 3)
        splitter.append("abc".utf8)
        XCTAssertNil(splitter.next())
        splitter.append("d".utf8)
        XCTAssertEqual(splitter.next()?.isCut, true)
    }

    func testProgressLinesMeanWhatTheManualSays() {
        var lines = ProgressLines(limit: 24)
        let cases: [(String, Double, String)] = [
            ("Starting", 0, "Starting"), ("0.4 Converting", 0.4, "Converting"), ("Still at it\r", 0.4, "Still at it"),
            ("  .5\t two  words ", 0.5, "two  words"), ("25%", 0.25, ""), ("1e-2 x", 0.01, "x"),
            ("7 of 9", 0.01, "7 of 9"),
            ("1.01 x", 1, "x"), ("-1", 0, ""), ("1e999%", 1, ""), ("nan", 1, "nan"), ("0x0 a", 1, "0x0 a"),
            ("0.2s", 1, "0.2s"),
            ("- a", 1, "- a"), ("0.1 a\n0.3 b\nc\n", 0.3, "c"),
            ("0 abcdefghijklmnopqrstuvwxyz", 0, "abcdefghijklmnopqrstuv"),
        ]
        for (text, fraction, message) in cases {
            XCTAssertEqual(
                lines.read((text + "\n").utf8), ProgressLines.Note(fraction: fraction, message: message), text)
        }
        XCTAssertNil(lines.read(" \n0.9 Unfinished".utf8))
        XCTAssertEqual(lines.end(), ProgressLines.Note(fraction: 0.9, message: "Unfinished"))
    }

    func testProgressIsTheLastMessageWithTheLastNumber() {
        var generator = SeededGenerator(state: 15)
        var lines = ProgressLines(limit: 100)
        var fraction = 0.0
        for round in 0..<500 {
            var text = "step \(round)\n"
            if Bool.random(using: &generator) {
                fraction = pow(Double.random(in: 0...1, using: &generator), 8)
                text = "\(fraction) " + text
            }
            let cut = Int.random(in: 0..<text.utf8.count, using: &generator)
            XCTAssertNil(lines.read(text.utf8.prefix(cut)))
            XCTAssertEqual(
                lines.read(text.utf8.dropFirst(cut)), ProgressLines.Note(fraction: fraction, message: "step \(round)"))
        }
    }
}
