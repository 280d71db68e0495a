import KineticsDefinitions
import KineticsModel
import KineticsProtocol

/// The built-in service definitions, and those that the user has added, which take precedence.
package struct DefinitionLibrary: Sendable {
    /// These are parsed on first use. A test checks that every file is valid, so `try?` never drops one.
    private static let builtIn: [ServiceDefinition] = builtInDefinitionFiles.compactMap {
        try? ServiceDefinition(JSONReader.read($0, source: "A built-in definition"))
    }

    /// A call to any other service is spared the parsing.
    private static let builtInPrefixes: [String] = ["com.good."] + BuiltInApp.allCases.map(\.bundleID)

    private let added: [ServiceDefinition]
    /// Where several definitions describe one topic, the one with the highest version counts.
    package let topics: [String: ServiceDefinition.Topic]

    package init(added documents: [Value] = []) {
        added = documents.compactMap(ServiceDefinition.init(stored:))
        let lowestFirst = added.sorted { ($0.key.version, $0.key.id) < ($1.key.version, $1.key.id) }
        topics = Dictionary(lowestFirst.flatMap { $0.topics.map { ($0.key, $0.value) } }) { _, higher in higher }
    }

    package subscript(key: ServiceKey) -> ServiceDefinition? {
        added.first { $0.key == key } ?? Self.builtIn(for: key.id).first { $0.key == key }
    }

    package var all: [ServiceDefinition] {
        (added + Self.builtIn.filter { !isAdded($0.key) }).sorted {
            ($0.key.id, $0.key.version) < ($1.key.id, $1.key.version)
        }
    }

    package func newestVersion(of service: String) -> Version? {
        (added + Self.builtIn(for: service)).filter { $0.key.id == service }.map(\.key.version).max()
    }

    package func isAdded(_ key: ServiceKey) -> Bool { added.contains { $0.key == key } }

    private static func builtIn(for service: String) -> [ServiceDefinition] {
        builtInPrefixes.contains(where: service.hasPrefix) ? builtIn : []
    }
}
