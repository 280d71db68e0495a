import FoundationEssentials
import KineticsProtocol
import KineticsSystem

extension Probe {
    /// What tells the broker which app a process is.
    static func launching() throws -> [Probe] {
        let ticket = LaunchTicket(bundleID: "a.b", proof: Data(1...32))
        return [try decoding("ticket", samples: [ticket]), firstLines(), commandLines()]
    }

    private static func firstLines() -> Probe {
        let seeds = ["#!/bin/sh -e\n", "#! /usr/bin/env -S A=1 python3 -u\nx", "#!/bin/sh\n'''exec' /a/python \"$0\""]
        return Probe(name: "first-line", seeds: seeds.map { Array($0.utf8) }) { bytes in
            guard let runner = Script.runner(inHead: bytes) else { return false }
            try demand(bytes.starts(with: "#!".utf8), "only a script has an interpreter")
            try demand(Script.runner(inHead: bytes + Array("\n\n#!/other".utf8)) == runner, "later lines do not count")
            if case .path(let path) = runner {
                try demand(bytes.contains(path.nativeBytes), "the interpreter's path is in the script")
                try demand(!path.isEmpty && !path.nativeBytes.contains(0), "the interpreter's path can be opened")
            }
            return true
        }
    }

    /// An input is a command line as `/proc` has it.
    private static func commandLines() -> Probe {
        let seeds = ["python3.12\0-uW\0error\0a.py\0-c", "perl\0-Mfeature\0--\0a", "node\0--require\0b\0a", "x\0-u\0a"]
        return Probe(name: "command-line", seeds: seeds.map { Array($0.utf8) }) { bytes in
            let words = bytes.split(separator: 0, omittingEmptySubsequences: false).map { String(native: $0) }
            let interpreter = Interpreter(at: words[0]) ?? .unknown
            let arguments = Array(words.dropFirst())
            guard let index = interpreter.indexOfScript(in: arguments) else { return false }
            try demand(arguments.indices.contains(index), "the script is one of the arguments")
            let others = arguments[...index] + ["-c", "other"]
            try demand(interpreter.indexOfScript(in: Array(others)) == index, "a script's own arguments do not count")
            try demand(
                interpreter.indexOfScript(in: ["first"] + arguments) == 0, "only the first operand is the script")
            return true
        }
    }
}
