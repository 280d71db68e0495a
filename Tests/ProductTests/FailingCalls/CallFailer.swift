import Foundation
import KineticsSystem

/// Fails one system call of a program that runs under `fail-call`.
struct CallFailer {
    /// Goes before the program's path.
    let wrapper: [String]
    /// A shell condition: whether the call has failed yet.
    let hasStruck: String
    private let control: Descriptor

    init(named name: String, in world: World) throws {
        let path = try world.write(name + ".countdown", [])
        wrapper = ["fail-call", path]
        control = try Files.open(path, O_RDWR)
        hasStruck = "grep -q '^[a-z]' \(path.shellWord)"
    }

    /// The next call is number 1.
    func arm(at number: Int) throws { _ = try exchange(for: String(number)) }

    /// The name of the call that failed, or nil where the program made too few.
    func disarm() throws -> String? {
        let text = try exchange(for: "")
        return Int(text) == nil ? text : nil
    }

    private func exchange(for text: String) throws -> String {
        try control.locked(exclusively: true) {
            let old = try Files.read(control.shortPath, limit: 64)
            try Files.open(control.shortPath, O_WRONLY | O_TRUNC).write(text)
            return String(decoding: old, as: UTF8.self)
        }
    }
}
