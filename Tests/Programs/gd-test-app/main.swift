import AppKinetics
import AppKineticsGD
import KineticsSystem

// An app in the GD idiom for the tests to drive. It prints a line for every callback, and obeys one command a line.

func report(_ words: Any...) {
    try? Descriptor.standardOutput.write(words.map(describe).joined(separator: " ").printable + "\n")
}

/// Shows the type of each part, since that is what the tests are about.
func describe(_ object: Any) -> String {
    switch object {
    case let text as String: return text
    case let error as NSError where type(of: object) is NSError.Type:
        return
            "NSError(\(error.domain) \(error.code) \(error.localizedDescription) \(describe(error.userInfo.filter { $0.key != NSLocalizedDescriptionKey })))"
    case let elements as [Any]: return "[" + elements.map(describe).joined(separator: ",") + "]"
    case let entries as [String: Any]:
        return "{" + entries.sorted { $0.key < $1.key }.map { "\($0.key):\(describe($0.value))" }.joined(separator: ",")
            + "}"
    case is NSNull: return "NSNull"
    default: return "\(type(of: object))(\(object))"
    }
}

func attempt(_ body: () throws -> Void) {
    do { try body() } catch { report("threw", error) }
}

let delegate: Callbacks = Callbacks()
let commands: Commands = Commands()
Log.handler = { report("log", $0) }
Thread.detachNewThread {
    while let line = readLine() {
        DispatchQueue.main.async { attempt { try commands.obey(line.components(separatedBy: " ")) } }
    }
}
delegate.install()
RunLoop.main.run()
