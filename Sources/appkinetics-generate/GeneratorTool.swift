import Glibc
import KineticsCatalog
import KineticsGenerator
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What the build plugin runs, with a definition and an output file for each of a target's services. It is apart from
/// the command line so that a package which uses the plugin has little to build first.
@main
enum GeneratorTool {
    static func main() {
        let arguments = Environment.arguments
        guard !arguments.isEmpty, arguments.count.isMultiple(of: 2) else {
            report("usage: appkinetics-generate DEFINITION OUTPUT [DEFINITION OUTPUT]...")
            exit(2)
        }
        var owners: [String: String] = [:]
        var hasFailed = false
        for index in stride(from: 0, to: arguments.count, by: 2) {
            let path = arguments[index]
            do {
                let code = try generate(from: path)
                if let owner = owners.updateValue(path, forKey: code.namespace) { throw clash(code, with: owner) }
                try write(code, to: arguments[index + 1])
            } catch {
                // Editors and the package manager know this form, and lead to the file.
                report("\(path): error: \(error)")
                hasFailed = true
            }
        }
        exit(hasFailed ? 1 : 0)
    }

    private static func generate(from path: String) throws -> GeneratedCode {
        let document = try Document.json(Files.read(path, limit: Limits.documentBytes), source: "The definition")
        return try Language.swift.generate(from: ServiceDefinition(document))
    }

    private static func write(_ code: GeneratedCode, to path: String) throws {
        try Files.open(path, O_WRONLY | O_CREAT | O_TRUNC, mode: 0o644).write(Array(code.text.utf8))
    }

    private static func clash(_ code: GeneratedCode, with other: String) -> AppKineticsError {
        AppKineticsError(
            .invalidArgument,
            "Its code would be named \(code.namespace), like that of \(other). "
                + "Remove one of the two, or give one a \"code-name\" of its own.")
    }

    private static func report(_ message: String) {
        try? Descriptor.standardError.write(Array("\(message.printable)\n".utf8))
    }
}
