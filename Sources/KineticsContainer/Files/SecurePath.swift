import KineticsModel
import KineticsSystem

/// A place in a container. It starts at the container's root, with or without a leading slash, and cannot leave it.
package struct SecurePath: Sendable, CustomStringConvertible {
    /// Keeps the descriptors and the stack that a walk of the tree needs within bounds.
    private static let maximumDepth: Int = 128

    package private(set) var names: [String] = []

    package init(_ text: String) throws {
        for name in text.fields(separatedBy: "/") where name != "." {
            if name != ".." {
                self = try appending(name)
            } else if names.popLast() == nil {
                throw AppKineticsError(
                    .invalidPath, "\(text.quoted) leads out of the container. Give a path inside it.")
            }
        }
    }

    package func appending(_ name: String) throws -> SecurePath {
        guard Path.isLegalName(name) else {
            throw AppKineticsError(
                .invalidPath, "\(name.quoted) is not a file name. Use 1 to 255 bytes, with no slash or NUL.")
        }
        guard names.count < Self.maximumDepth else {
            throw AppKineticsError(.invalidPath, "A path may be at most \(Self.maximumDepth) folders deep.")
        }
        var longer = self
        longer.names.append(name)
        return longer
    }

    /// Names are compared by their bytes, as the store tells them apart.
    func isInside(_ folder: SecurePath) -> Bool {
        names.map(\.nativeBytes).starts(with: folder.names.map(\.nativeBytes))
    }

    package var description: String { names.joined(separator: "/") }

    /// What errors call it.
    var subject: String { names.isEmpty ? "the container's root" : "the secure file \(description.quoted)" }
}
