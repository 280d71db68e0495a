import AppKinetics
import COpenSSL
import FoundationEssentials

/// A request for a bare signature. Every form that it offers is padded, so none can be used to decrypt.
struct DigestSignature: Decodable {
    let digest: Data
    let hash: String?
    let pssSaltLength: Int32?

    func make(by credential: Credential) throws -> Data {
        guard pssSaltLength == nil || (hash != nil && credential.certificate.keyType == "RSA") else {
            throw AppKineticsError(.invalidParams, "pssSaltLength needs an RSA key, and a hash.")
        }
        ERR_clear_error()
        let context = try Libcrypto.require(credential.key.use { EVP_PKEY_CTX_new($0, nil) }, to: "use the key")
        defer { EVP_PKEY_CTX_free(context) }
        var signature = [UInt8](repeating: 0, count: Int(credential.key.use(EVP_PKEY_get_size)))
        var size = signature.count
        guard prepare(context), EVP_PKEY_sign(context, &signature, &size, Array(digest), digest.count) == 1 else {
            throw AppKineticsError(
                .invalidParams,
                "That digest cannot be signed: \(Libcrypto.takeReason()). Check its length against the hash.")
        }
        return Data(signature[..<size])
    }

    private func prepare(_ context: OpaquePointer) -> Bool {
        guard EVP_PKEY_sign_init(context) == 1 else { return false }
        guard let hash else { return true }
        guard let method = EVP_get_digestbyname(hash), EVP_PKEY_CTX_set_signature_md(context, method) == 1 else {
            return false
        }
        guard let pssSaltLength else { return true }
        return pssSaltLength >= 0 && EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) == 1
            && EVP_PKEY_CTX_set_rsa_pss_saltlen(context, pssSaltLength) == 1
    }
}
