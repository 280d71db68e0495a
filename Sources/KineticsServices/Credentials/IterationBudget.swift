import AppKinetics
import COpenSSL
import KineticsProtocol

/// What one try of a password may cost. Each part of a PKCS #12 file names its own number of iterations.
struct IterationBudget {
    private let source: String
    private var remaining: Int = Limits.credentialFileIterations

    /// `source` is what the error calls the file.
    init(for source: String) { self.source = source }

    /// Nil stands for the default, which is one.
    mutating func spend(_ count: UnsafePointer<ASN1_INTEGER>?) throws {
        let iterations = count.map { ASN1_INTEGER_get($0) } ?? 1
        // libcrypto gives -1 for a number that is too large.
        guard iterations >= 0, iterations <= remaining else {
            throw AppKineticsError(
                .limitExceeded,
                "\(source) asks for over \(Limits.credentialFileIterations) iterations of its password. Export it with fewer."
            )
        }
        remaining -= iterations
    }

    /// Parameters that cannot be read cost nothing, since nothing can be decrypted with them.
    mutating func spend(on algorithm: UnsafePointer<X509_ALGOR>?) throws {
        guard let algorithm else { return }
        func parameters<Content>(_ kind: OpaquePointer?) -> UnsafeMutablePointer<Content>? {
            ASN1_TYPE_unpack_sequence(kind, algorithm.pointee.parameter)?.assumingMemoryBound(to: Content.self)
        }
        switch OBJ_obj2nid(algorithm.pointee.algorithm) {
        case NID_pbes2:
            try Owned(parameters(PBE2PARAM_it()), freedBy: PBE2PARAM_free)?.use { try spend(on: $0?.pointee.keyfunc) }
        case NID_id_pbkdf2:
            try Owned(parameters(PBKDF2PARAM_it()), freedBy: PBKDF2PARAM_free)?.use { try spend($0?.pointee.iter) }
        case NID_id_scrypt:
            // It has no iterations. libcrypto limits its memory, but not its time.
            throw AppKineticsError(
                .invalidArgument, "\(source) is protected with scrypt. Export it with the usual ciphers.")
        default:
            try Owned(parameters(PBEPARAM_it()), freedBy: PBEPARAM_free)?.use { try spend($0?.pointee.iter) }
        }
    }
}
