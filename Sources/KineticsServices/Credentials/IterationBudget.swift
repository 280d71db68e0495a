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
    private mutating func spend(_ count: UnsafePointer<ASN1_INTEGER>?) throws {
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

    /// Call it before the MAC is checked. A file may have none.
    mutating func spend(onMACOf file: OpaquePointer) throws {
        var algorithm: UnsafePointer<X509_ALGOR>?
        var count: UnsafePointer<ASN1_INTEGER>?
        PKCS12_get0_mac(nil, &algorithm, nil, &count, file)
        try spend(count)
        if algorithm?.pointee.number == NID_pbmac1 { try spend(on: algorithm) }
    }

    /// Parameters that cannot be read cost nothing, since nothing can be decrypted with them.
    mutating func spend(on algorithm: UnsafePointer<X509_ALGOR>?) throws {
        guard let algorithm = algorithm?.pointee else { return }
        guard [NID_pbes2, NID_pbmac1].contains(algorithm.number) else {
            try algorithm.parameters(PBEPARAM_it(), freedBy: PBEPARAM_free)?.use { try spend($0?.pointee.iter) }
            return
        }
        // The parameters of the two have the same shape.
        try algorithm.parameters(PBE2PARAM_it(), freedBy: PBE2PARAM_free)?.use { scheme in
            // libcrypto limits the memory of scrypt, but not its time.
            guard let derivation = scheme?.pointee.keyfunc.pointee, derivation.number == NID_id_pbkdf2 else {
                throw AppKineticsError(
                    .invalidArgument,
                    "\(source) does not use PBKDF2 for its password. Export it with the usual ciphers.")
            }
            try derivation.parameters(PBKDF2PARAM_it(), freedBy: PBKDF2PARAM_free)?.use { try spend($0?.pointee.iter) }
        }
    }
}

extension X509_ALGOR {
    fileprivate var number: Int32 { OBJ_obj2nid(algorithm) }

    /// Nil where they are not of this kind.
    fileprivate func parameters<Content>(
        _ kind: OpaquePointer?, freedBy free: @escaping (UnsafeMutablePointer<Content>?) -> Void
    ) -> Owned<UnsafeMutablePointer<Content>?>? {
        guard let unpacked = ASN1_TYPE_unpack_sequence(kind, parameter) else { return nil }
        return Owned(unpacked.assumingMemoryBound(to: Content.self), freedBy: free)
    }
}
