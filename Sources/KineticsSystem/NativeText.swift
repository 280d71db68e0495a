import CLinux
import Glibc
import KineticsModel

/// File names, arguments and variables are bytes, which need not be UTF-8. So that all of them fit a `String` and
/// come back unchanged, a stray byte `b` is held as the private-use scalar U+10FF00 + `b`.
extension String {
    private static let strayBytes: ClosedRange<UInt32> = 0x10FF80...0x10FFFF
    /// In UTF-8 each of those scalars begins with this byte, which hardly any text has.
    private static let strayLead: UInt8 = 0xF4

    package init(native bytes: some Collection<UInt8>) {
        if let text = String(validating: bytes, as: UTF8.self), !text.holds(byte: Self.strayLead) {
            self = text
            return
        }
        self = ""
        var rest = bytes[...]
        while let first = rest.first {
            let length = first < 0x80 ? 1 : Swift.max(1, (~first).leadingZeroBitCount)
            let scalar = String(validating: rest.prefix(length), as: UTF8.self)?.unicodeScalars.first
            if let scalar, !Self.strayBytes.contains(scalar.value) {
                unicodeScalars.append(scalar)
                rest = rest.dropFirst(length)
            } else {
                unicodeScalars.append(Unicode.Scalar(0x10FF00 + UInt32(first)) ?? "\u{FFFD}")
                rest = rest.dropFirst()
            }
        }
    }

    package init(native pointer: UnsafePointer<CChar>) {
        self.init(native: UnsafeRawBufferPointer(start: pointer, count: strlen(pointer)))
    }

    package var nativeBytes: [UInt8] {
        guard holds(byte: Self.strayLead) else { return Array(utf8) }
        return unicodeScalars.flatMap { Self.strayBytes.contains($0.value) ? [UInt8($0.value & 0xFF)] : Array($0.utf8) }
    }

    /// The text as a C string. A NUL would silently cut it short, so it is refused.
    package func cString() throws -> [CChar] {
        guard !holds(byte: 0) else {
            throw AppKineticsError(.invalidPath, "\(quoted) holds a NUL character, which no name or argument may.")
        }
        guard holds(byte: Self.strayLead) else { return Array(utf8CString) }
        return nativeBytes.map { CChar(truncatingIfNeeded: $0) } + [0]
    }

    private func holds(byte: UInt8) -> Bool {
        withCString { memchr($0, Int32(byte), utf8.count) != nil }
    }

    /// The text as one word of a shell command that a message suggests.
    package var shellWord: String {
        let isPlain = allSatisfy { $0.isASCII && ($0.isLetter || $0.isNumber || "@%+=:,./_-".contains($0)) }
        return isPlain && !isEmpty
            ? self : "'" + fields(separatedBy: "'", keepingEmpty: true).joined(separator: #"'\''"#) + "'"
    }
}

package enum Environment {
    /// A variable's value. Empty counts as unset.
    package static subscript(name: String) -> String? {
        getenv(name).map { String(native: $0) }.flatMap { $0.isEmpty ? nil : $0 }
    }

    package static func hasDisplay(in variables: [String: String] = all) -> Bool {
        ["DISPLAY", "WAYLAND_DISPLAY"].contains { variables[$0]?.isEmpty == false }
    }

    package static var all: [String: String] {
        var variables: [String: String] = [:]
        var cursor = ak_environment()
        while let entry = cursor?.pointee {
            if let equals = strchr(entry, Int32(UInt8(ascii: "="))) {
                let name = String(native: UnsafeRawBufferPointer(start: entry, count: equals - entry))
                variables[name] = String(native: equals + 1)
            }
            cursor = cursor?.successor()
        }
        return variables
    }

    /// The program's arguments, without its name.
    package static var arguments: [String] {
        (1..<max(1, Int(CommandLine.argc))).compactMap { CommandLine.unsafeArgv[$0].map { String(native: $0) } }
    }
}
