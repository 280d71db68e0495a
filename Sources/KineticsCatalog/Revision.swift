import KineticsCrypto
import KineticsModel

/// A number that stands for some contents. It is the same in every broker, so a restart raises no update event.
///
/// The revision of a set is the exclusive or of its members' revisions, so one member can change without a pass over the rest.
package enum Revision {
    package static func of(values: [Value]) -> Int {
        guard !values.isEmpty, let digest = try? Digest.sha256(Array(Value.array(values).description.utf8)) else {
            return 0
        }
        return digest.prefix(7).reduce(1) { $0 << 8 | Int($1) }
    }

    package static func of(_ content: some Encodable) -> Int { of(values: [(try? Value(encoding: content)) ?? .null]) }
}
