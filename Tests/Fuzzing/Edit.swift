/// A change to sound bytes. Inputs that are lists of these stay short however large a file is, and can be replayed
/// although its keys and nonces are random.
enum Edit: UInt8, CaseIterable {
    case flip, cut, remove, insert, overwrite, swap

    private static let mostEdits: Int = 8

    /// No change, and two that undo each other.
    static let harmless: [[UInt8]] = [[], Edit.flip.spelled(at: 5, 1) + Edit.flip.spelled(at: 5, 1)]

    /// `amount` is a mask for `flip`, and a length for the others. `other` is where bytes come from.
    func spelled(at offset: Int, _ amount: Int, other: Int = 0) -> [UInt8] {
        [rawValue] + [offset, amount, other].flatMap(Input.spelling)
    }

    static func apply(_ script: [UInt8], to original: [UInt8]) -> [UInt8] {
        var input = Input(script)
        var bytes = original
        for _ in 0..<mostEdits where !input.rest.isEmpty && !bytes.isEmpty {
            let edit = allCases[Int(input.byte()) % allCases.count]
            let offset = input.number() % (bytes.count + 1)
            let amount = input.number()
            let other = input.number() % bytes.count
            let here = bytes[offset...].prefix(amount)
            let there = bytes[other...].prefix(amount)
            let common = min(here.count, there.count)
            switch edit {
            case .flip: bytes[offset % bytes.count] ^= UInt8(truncatingIfNeeded: amount)
            case .cut: bytes.removeSubrange(offset...)
            case .remove: bytes.removeSubrange(here.indices)
            case .insert: bytes.insert(contentsOf: there.prefix(original.count), at: offset)
            case .overwrite, .swap:
                bytes.replaceSubrange(offset..<offset + common, with: there.prefix(common))
                if edit == .swap { bytes.replaceSubrange(other..<other + common, with: here.prefix(common)) }
            }
        }
        return bytes
    }
}
