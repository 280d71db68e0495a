import COpenSSL
import KineticsModel
import KineticsSystem

/// Key material, overwritten when the last reference goes. It has no description, so it cannot be logged.
///
/// It is `@unchecked Sendable` because it holds a pointer. Only the initializer and `deinit` write through that.
package final class Secret: @unchecked Sendable {
    package static let keySize: Int = 32

    private let storage: UnsafeMutableBufferPointer<UInt8>

    package init(count: Int, filledBy fill: (UnsafeMutablePointer<UInt8>) throws -> Void) rethrows {
        let start = UnsafeMutablePointer<UInt8>.allocate(capacity: max(1, count))
        storage = UnsafeMutableBufferPointer(start: start, count: count)
        try fill(start)
    }

    package convenience init(_ bytes: some Collection<UInt8>) {
        self.init(count: bytes.count) {
            _ = UnsafeMutableBufferPointer(start: $0, count: bytes.count).initialize(from: bytes)
        }
    }

    /// Takes over `bytes` and overwrites the original.
    package convenience init(moving bytes: inout [UInt8]) {
        self.init(bytes)
        OPENSSL_cleanse(&bytes, bytes.count)
    }

    deinit {
        OPENSSL_cleanse(storage.baseAddress, storage.count)
        storage.deallocate()
    }

    /// A fresh 256-bit key.
    package static func random() -> Secret {
        var bytes = randomBytes(keySize)
        return Secret(moving: &bytes)
    }

    package var count: Int { storage.count }

    /// An unprotected copy, for sealing or sending.
    package var bytes: [UInt8] { Array(storage) }

    package func withPointer<Result>(_ body: (UnsafePointer<UInt8>?) throws -> Result) rethrows -> Result {
        try withExtendedLifetime(self) { try body(storage.baseAddress) }
    }
}

/// Checks a libcrypto result. With valid arguments only a broken installation or a lack of memory fails.
func require(_ result: Int32, _ operation: StaticString) throws {
    guard result == 1 else { throw libraryFailure(operation) }
}

func require<Object>(_ object: Object?, _ operation: StaticString) throws -> Object {
    guard let object else { throw libraryFailure(operation) }
    return object
}

func libraryFailure(_ operation: StaticString) -> AppKineticsError {
    AppKineticsError(.general, "OpenSSL could not \(operation). Check free memory and the OpenSSL configuration.")
}
