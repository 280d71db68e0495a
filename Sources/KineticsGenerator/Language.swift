import KineticsCatalog
import KineticsModel

/// A language for which typed clients and providers can be written.
package enum Language: String, CaseIterable, Sendable {
    case swift, python

    /// The same definition always gives the same code.
    package func generate(from definition: ServiceDefinition) throws -> GeneratedCode {
        let interface = try Interface(definition)
        switch self {
        case .swift: return SwiftFile(interface).code
        case .python: return PythonFile(interface).code
        }
    }
}

package struct GeneratedCode: Equatable, Sendable {
    /// In Swift, the one name that the code declares at its top level. In Python, a name for the module.
    package let namespace: String
    /// It ends with a newline.
    package let text: String
}
