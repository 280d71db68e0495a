import KineticsCatalog
import KineticsModel

/// A language for which typed clients and providers can be written.
package enum Language: String, CaseIterable, Sendable {
    case swift

    /// The same definition always gives the same code.
    package func generate(from definition: ServiceDefinition) throws -> GeneratedCode {
        let interface = try Interface(definition)
        switch self {
        case .swift: return SwiftFile(interface).code
        }
    }
}

package struct GeneratedCode: Equatable, Sendable {
    /// The one name that the code declares at its top level.
    package let namespace: String
    /// It ends with a newline.
    package let text: String
}
