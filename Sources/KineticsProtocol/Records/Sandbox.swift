import KineticsModel
import KineticsSystem

/// What a sandboxed app may reach besides its container and the broker.
package struct Sandbox: Codable, Hashable, Sendable {
    package enum Allowance: Hashable, Sendable, CustomStringConvertible {
        case network, wayland, gpu
        /// The path is absolute, or starts with `~/`.
        case read(String)
        case write(String)
        case variable(String)

        package var description: String {
            switch self {
            case .network: "network"
            case .wayland: "wayland"
            case .gpu: "gpu"
            case .read(let path): "read=\(path)"
            case .write(let path): "write=\(path)"
            case .variable(let name): "env=\(name)"
            }
        }
    }

    package var allowances: [Allowance]

    package init(allowing allowances: [Allowance]) {
        self.allowances = allowances
    }

    /// Whether it allows anything that `other` does not.
    package func exceeds(_ other: Sandbox) -> Bool { !allowances.allSatisfy(other.allowances.contains) }
}

extension Sandbox.Allowance: Codable {
    /// Reads it as people write it. A relative path starts at `folder`.
    package init(_ text: String, in folder: String) throws {
        let kind = String(text.prefix { $0 != "=" })
        let value = String(text.dropFirst(kind.count + 1)).trimmed
        let isInHome = value == "~" || value.hasPrefix("~/")
        let path = isInHome ? value : Path.absolute(value, from: folder)
        let isName =
            value.first?.isNumber == false
            && value.allSatisfy { $0.isASCII && ($0.isLetter || $0.isNumber || $0 == "_") }
        switch (kind.trimmed, value.isEmpty) {
        case ("network", true): self = .network
        case ("wayland", true): self = .wayland
        case ("gpu", true): self = .gpu
        case ("read", false): self = .read(path)
        case ("write", false): self = .write(path)
        case ("env", false) where isName: self = .variable(value)
        default:
            throw AppKineticsError(
                .invalidArgument,
                "\(text.quoted) cannot be allowed. Use network, wayland, gpu, read=PATH, write=PATH or env=NAME.")
        }
    }

    package init(from decoder: any Decoder) throws { try self.init(String(from: decoder), in: "/") }

    package func encode(to encoder: any Encoder) throws { try description.encode(to: encoder) }
}
