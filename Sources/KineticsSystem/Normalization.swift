import CUnistring
import Glibc

/// The two canonical forms of Unicode text. `==` takes them for the same string, but their bytes differ.
///
/// Stray bytes, which `init(native:)` holds as private-use scalars, are the same in both.
extension String {
    /// NFC, in which an accented letter is one scalar where Unicode has one for it.
    package var composed: String { normalized(to: ak_nfc()) }

    /// NFD, in which each accent follows its letter.
    package var decomposed: String { normalized(to: ak_nfd()) }

    private func normalized(to form: uninorm_t?) -> String {
        var length = 0
        guard let bytes = u8_normalize(form, Array(utf8), utf8.count, nil, &length) else {
            preconditionFailure("A string is valid UTF-8, so normalizing it fails only when memory has run out.")
        }
        defer {
            explicit_bzero(bytes, length)
            free(bytes)
        }
        return String(decoding: UnsafeBufferPointer(start: bytes, count: length), as: UTF8.self)
    }
}
