import AppKinetics
import COpenSSL
import FoundationEssentials

/// A CMS signature that does not hold its content. That is hashed a block at a time, so it may have any size.
package enum DetachedSignature {
    package typealias Content = AsyncThrowingStream<Data, any Error>

    /// In DER, with the credential's certificates.
    static func make(of content: Content, by credential: Credential) async throws -> Data {
        let flags = UInt32(CMS_DETACHED | CMS_BINARY | CMS_PARTIAL | CMS_NOSMIMECAP)
        let made = credential.certificate.object.use { certificate in
            credential.key.use { Owned(CMS_sign(certificate, $0, nil, nil, flags), freedBy: CMS_ContentInfo_free) }
        }
        let signature = try Libcrypto.require(made, to: "sign")
        for authority in credential.chain {
            let result = signature.use { cms in authority.object.use { CMS_add1_cert(cms, $0) } }
            try Libcrypto.require(result == 1, to: "add a certificate")
        }
        let digests = try await hash(content, for: signature)
        return try Libcrypto.written(to: "sign") { bio in
            signature.use { cms in digests.use { CMS_dataFinal(cms, $0) } == 1 && i2d_CMS_bio(bio, cms) == 1 }
        }
    }

    /// Returns the signers. Each has to be one of the credentials, or come from one of their authorities.
    package static func verify(_ bytes: Data, of content: Content, trusting credentials: [Credential]) async throws
        -> [Certificate]
    {
        let parsed =
            try Libcrypto.reading(bytes) { d2i_CMS_bio($0, nil) }
            ?? Libcrypto.reading(bytes) { PEM_read_bio_CMS($0, nil, nil, nil) }
        guard let signature = Owned(parsed, freedBy: CMS_ContentInfo_free) else {
            throw CredentialStore.Failure.badSignature("That is no CMS signature. Give one in DER or PEM.")
        }
        let signers = try trustedSigners(of: signature, among: credentials)
        let digests = try await hash(content, for: signature)
        let isOfContent = signature.use { cms in
            Libcrypto.elements(of: CMS_get0_SignerInfos(cms)).allSatisfy { signer in
                digests.use { CMS_SignerInfo_verify_content(signer, $0) } == 1
            }
        }
        guard isOfContent else {
            throw CredentialStore.Failure.badSignature(
                "The signature is not of this content, or the content has been changed.")
        }
        return signers
    }

    /// Checks all but the content.
    private static func trustedSigners(of signature: Owned<OpaquePointer>, among credentials: [Credential]) throws
        -> [Certificate]
    {
        let trusted = try Libcrypto.require(X509_STORE_new(), to: "allocate memory")
        defer { X509_STORE_free(trusted) }
        X509_STORE_set_flags(trusted, UInt(X509_V_FLAG_PARTIAL_CHAIN))
        // The default is S/MIME, for which a TLS client's certificate would not do.
        X509_STORE_set_purpose(trusted, X509_PURPOSE_ANY)
        for certificate in credentials.flatMap({ [$0.certificate] + $0.chain }) {
            try Libcrypto.require(
                certificate.object.use { X509_STORE_add_cert(trusted, $0) } == 1, to: "trust a certificate")
        }
        return try signature.use { cms in
            let flags = UInt32(CMS_BINARY | CMS_NO_CONTENT_VERIFY)
            let nothing = try Libcrypto.require(BIO_new(BIO_s_null()), to: "allocate memory")
            defer { BIO_free(nothing) }
            ERR_clear_error()
            guard CMS_verify(cms, nil, trusted, nothing, nil, flags) == 1 else { throw refusal() }
            let stack = CMS_get0_signers(cms)
            defer { OPENSSL_sk_free(stack) }
            let signers = try Libcrypto.elements(of: stack).map { signer in
                X509_up_ref(signer)
                return try Certificate(owning: signer)
            }
            if let unfit = signers.first(where: { !$0.maySignDocuments }) {
                throw CredentialStore.Failure.badSignature(
                    "The certificate of \(unfit.subject.quoted) is not for signing.")
            }
            return signers
        }
    }

    private static func refusal() -> ServiceError {
        var detail: UnsafePointer<CChar>?
        ERR_peek_last_error_data(&detail, nil)
        // Only a fault in the signer's certificate comes with details, such as that it has expired.
        let fault = detail.map { String(cString: $0) }?.fields(separatedBy: ":").last?.trimmed
        let reason = Libcrypto.takeReason()
        return CredentialStore.Failure.badSignature(
            "The signature or its signer is not trusted: \(fault ?? reason).\nOnly your credentials are, and the authorities that came with them."
        )
    }

    /// Returns the chain of BIOs that holds the digests.
    private static func hash(_ content: Content, for signature: Owned<OpaquePointer>) async throws -> Owned<
        OpaquePointer
    > {
        let sink = try Libcrypto.require(BIO_new(BIO_s_null()), to: "allocate memory")
        guard let digests = signature.use({ Owned(CMS_dataInit($0, sink), freedBy: BIO_free_all) }) else {
            BIO_free(sink)
            throw CredentialStore.Failure.badSignature(
                "The signature's digest cannot be made: \(Libcrypto.takeReason()).")
        }
        for try await block in content { try digests.use { try Libcrypto.write(block, to: $0) } }
        try Task.checkCancellation()
        return digests
    }
}
