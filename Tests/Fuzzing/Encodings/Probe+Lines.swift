import KineticsSystem

extension Probe {
    /// What a script app's handler prints. An input's first two bytes choose the limit and the size of the blocks.
    static func lines() -> [Probe] { [splitting(), progress()] }

    private static func splitting() -> Probe {
        Probe(name: "lines", seeds: [[8, 3] + Array("1\r\n\n\"two\"\n[3]".utf8)]) { bytes in
            var input = Input(bytes)
            let limit = Int(input.byte()) + 1
            let blockSize = Int(input.byte()) + 1
            var expected = input.rest.split(separator: 0x0A, omittingEmptySubsequences: false)
            if expected.last?.isEmpty == true { expected.removeLast() }

            var splitter = LineSplitter(limit: limit)
            var lines: [LineSplitter.Line] = []
            while !input.rest.isEmpty {
                splitter.append(input.take(blockSize))
                while let line = splitter.next() { lines.append(line) }
                try demand(splitter.heldBytes <= limit, "no more than the limit is held")
            }
            splitter.end()
            while let line = splitter.next() { lines.append(line) }

            try demand(lines.map(\.number) == expected.indices.map { $0 + 1 }, "each line comes once")
            for (line, whole) in zip(lines, expected) {
                let kept = whole.count > limit ? whole.prefix(limit) : whole.dropLast(whole.last == 0x0D ? 1 : 0)
                try demand(line.bytes[...] == kept, "a line has its own bytes")
                try demand(line.isCut == (whole.count > limit), "only a line over the limit is cut")
            }
            return !lines.contains(where: \.isCut)
        }
    }

    private static func progress() -> Probe {
        let seeds = ["0.4 Converting\n", "40%\r\n\nStill at it", "1e-2\tnan"].map { [40, 2] + Array($0.utf8) }
        return Probe(name: "progress", seeds: seeds) { bytes in
            var input = Input(bytes)
            let limit = Int(input.byte()) + 1
            let blockSize = Int(input.byte()) + 1
            var atOnce = ProgressLines(limit: limit)
            let expected = [atOnce.read(input.rest), atOnce.end()].compactMap { $0 }.last

            var inBlocks = ProgressLines(limit: limit)
            var notes: [ProgressLines.Note] = []
            while !input.rest.isEmpty {
                if let note = inBlocks.read(input.take(blockSize)) { notes.append(note) }
            }
            if let note = inBlocks.end() { notes.append(note) }

            try demand(notes.last == expected, "the last note does not depend on the blocks")
            try demand(notes.allSatisfy { (0...1).contains($0.fraction) }, "a fraction is from 0 to 1")
            try demand(notes.allSatisfy { $0.message.unicodeScalars.count <= limit }, "a message is within the limit")
            return notes.contains { $0.fraction > 0 }
        }
    }
}
