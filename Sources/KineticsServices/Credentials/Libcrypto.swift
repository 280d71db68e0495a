import AppKinetics
import COpenSSL
import FoundationEssentials

/// One of libcrypto's objects, which is freed with this.
final class Owned<Pointer> {
    private let pointer: Pointer
    private let free: (Pointer) -> Void

    /// Nil where libcrypto has made none.
    init?(_ pointer: Pointer?, freedBy free: @escaping (Pointer) -> Void) {
        guard let pointer else { return nil }
        self.pointer = pointer
        self.free = free
    }

    deinit { free(pointer) }

    /// The pointer is good until `body` returns.
    func use<Result>(_ body: (Pointer) throws -> Result) rethrows -> Result {
        try withExtendedLifetime(self) { try body(pointer) }
    }
}

/// The ways in and out of libcrypto that the credentials need.
enum Libcrypto {
    /// What the latest call has complained of first. It empties the thread's list of errors.
    static func takeReason() -> String {
        defer { ERR_clear_error() }
        return ERR_reason_error_string(ERR_peek_error()).map { String(cString: $0) } ?? "no reason is given"
    }

    static func require(_ succeeded: Bool, to action: String) throws {
        if !succeeded { throw failure(to: action) }
    }

    static func require<Object>(_ object: Object?, to action: String) throws -> Object {
        guard let object else { throw failure(to: action) }
        return object
    }

    /// Runs `body` with a BIO that gives these bytes.
    static func reading<Result>(_ bytes: Data, _ body: (OpaquePointer) throws -> Result) throws -> Result {
        ERR_clear_error()
        return try withMemory { bio in
            try write(bytes, to: bio)
            return try body(bio)
        }
    }

    /// What `body` writes to a BIO. It returns whether it has succeeded.
    static func written(to action: String, by body: (OpaquePointer) -> Bool) throws -> Data {
        try withMemory { bio in
            try require(body(bio), to: action)
            var bytes = Data(count: BIO_ctrl_pending(bio))
            let count = bytes.withUnsafeMutableBytes { $0.isEmpty ? 0 : BIO_read(bio, $0.baseAddress, Int32($0.count)) }
            try require(count == bytes.count, to: action)
            return bytes
        }
    }

    static func write(_ bytes: Data, to bio: OpaquePointer) throws {
        let count = bytes.withUnsafeBytes { $0.isEmpty ? 0 : BIO_write(bio, $0.baseAddress, Int32($0.count)) }
        try require(count == bytes.count, to: "take the data")
    }

    /// The elements of a `STACK_OF`, which still owns them. Nil has none.
    static func elements(of stack: OpaquePointer?) -> [OpaquePointer] {
        (0..<max(0, OPENSSL_sk_num(stack))).compactMap { OpaquePointer(OPENSSL_sk_value(stack, $0)) }
    }

    /// This kind overwrites its contents when it is freed, since they may be a key.
    private static func withMemory<Result>(_ body: (OpaquePointer) throws -> Result) throws -> Result {
        let bio = try require(BIO_new(BIO_s_secmem()), to: "allocate memory")
        defer { BIO_free(bio) }
        return try body(bio)
    }

    private static func failure(to action: String) -> AppKineticsError {
        AppKineticsError(.general, "OpenSSL could not \(action): \(takeReason()).")
    }
}
