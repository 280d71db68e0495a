import AppKinetics
import Glibc

/// A copy of some bytes, with a NUL after them, that stays in one place for C to read.
final class CText {
    let start: UnsafePointer<CChar>

    init(bytes: UnsafeRawBufferPointer) { start = Self.copy(bytes) }

    init(_ text: String) {
        var text = text
        start = text.withUTF8 { Self.copy(UnsafeRawBufferPointer($0)) }
    }

    deinit { start.deallocate() }

    private static func copy(_ bytes: UnsafeRawBufferPointer) -> UnsafePointer<CChar> {
        let copy = UnsafeMutablePointer<CChar>.allocate(capacity: bytes.count + 1)
        UnsafeMutableRawBufferPointer(start: copy, count: bytes.count).copyMemory(from: bytes)
        copy[bytes.count] = 0
        return UnsafePointer(copy)
    }
}

extension String {
    /// Text from C. `subject` names it in the error. With a negative `length` it ends at its NUL.
    init(c text: UnsafePointer<CChar>?, length: Int = -1, as subject: StaticString) throws(AppKineticsError) {
        guard text != nil || length == 0 else { throw AppKineticsError(.invalidArgument, "\(subject) is NULL.") }
        guard let valid = String(validating: UnsafeBufferPointer(c: text, length: length), as: UTF8.self) else {
            throw AppKineticsError(.invalidArgument, "\(subject) is not UTF-8. Convert it, or send it as bytes.")
        }
        self = valid
    }
}

extension UnsafeBufferPointer<UInt8> {
    init(c text: UnsafePointer<CChar>?, length: Int) {
        let count = text.map { length < 0 ? strlen($0) : length } ?? 0
        self.init(start: UnsafeRawPointer(text)?.assumingMemoryBound(to: UInt8.self), count: count)
    }
}
