import AppKinetics
import COpenSSL
import FoundationEssentials
import KineticsProtocol

/// A PKCS #12 file. It goes through the bags itself, since `PKCS12_parse` drops every key but the first.
package struct PersonalInformationFile {
    private struct Contents {
        var keys: [Owned<OpaquePointer>] = []
        var certificates: [Certificate] = []
        var budget: IterationBudget
    }

    /// Windows and older tools encrypt with RC2, which OpenSSL has only in this provider.
    private static let hasOldCiphers: Bool = OSSL_PROVIDER_try_load(nil, "legacy", 1) != nil

    private let file: Owned<OpaquePointer>
    private let source: String

    /// `source` is what errors call it.
    package init(_ bytes: Data, source: String) throws {
        self.source = source
        guard let file = try Libcrypto.reading(bytes, { Owned(d2i_PKCS12_bio($0, nil), freedBy: PKCS12_free) }) else {
            let fix =
                bytes.firstRange(of: Data("-----BEGIN ".utf8)) == nil
                ? "Export the certificate with its private key, as a .p12 or .pfx file."
                : "It is PEM. Convert it with: openssl pkcs12 -export -in CERTIFICATE -inkey KEY -out FILE.p12"
            throw AppKineticsError(.invalidArgument, "\(source) is not a PKCS #12 file, or is cut short.\n\(fix)")
        }
        self.file = file
    }

    /// Nil where the password is wrong.
    package func credentials(password: String) throws -> [Credential]? {
        guard let contents = try contents(password: password) else { return nil }
        guard !contents.keys.isEmpty else {
            throw AppKineticsError(.invalidArgument, "\(source) holds no private key.\nExport it again, with the key.")
        }
        return try contents.keys.map { key in
            let matching = contents.certificates.filter { certificate in
                certificate.object.use { own in key.use { X509_check_private_key(own, $0) == 1 } }
            }
            // A renewed certificate may have kept its key.
            guard let certificate = matching.max(by: { $0.notAfter < $1.notAfter }) else {
                throw AppKineticsError(
                    .invalidArgument, "\(source) holds a key without its certificate.\nExport it again, with both.")
            }
            guard ["RSA", "EC"].contains(certificate.keyType) else {
                throw AppKineticsError(
                    .invalidArgument,
                    "The key of \(certificate.subject.quoted) is of the type \(certificate.keyType). Use an RSA or EC key."
                )
            }
            return Credential(certificate, key: key, among: contents.certificates)
        }
    }

    private func contents(password: String) throws -> Contents? {
        _ = Self.hasOldCiphers
        // Tools differ in how they encode an empty password.
        for spelling: String? in password.isEmpty ? [nil, ""] : [password] {
            ERR_clear_error()
            var contents = Contents(budget: IterationBudget(for: source))
            try file.use { try contents.budget.spend(onMACOf: $0) }
            let hasMAC = file.use(PKCS12_mac_present) == 1
            if hasMAC, file.use({ PKCS12_verify_mac($0, spelling, spelling.length) }) != 1 { continue }
            if try readSafes(into: &contents, password: spelling) { return contents }
            // Without a MAC, this is the only sign of a wrong password.
            guard hasMAC else { continue }
            let fix =
                Self.hasOldCiphers
                ? "Export it again, with one password for all of it." : "Install OpenSSL's legacy provider."
            throw AppKineticsError(
                .invalidArgument,
                "The password is right, but \(source) cannot be decrypted: \(Libcrypto.takeReason()).\n\(fix)")
        }
        return nil
    }

    /// Returns whether all could be decrypted.
    private func readSafes(into contents: inout Contents, password: String?) throws -> Bool {
        guard let safes = file.use({ PKCS12_unpack_authsafes($0) }) else { return false }
        defer { OPENSSL_sk_pop_free(safes) { PKCS7_free($0?.assumingMemoryBound(to: PKCS7.self)) } }
        return try Libcrypto.elements(of: safes).allSatisfy { element in
            let safe = UnsafeMutablePointer<PKCS7>(element)
            let isEncrypted = OBJ_obj2nid(safe.pointee.type) == NID_pkcs7_encrypted
            // The format lets a safe lack its contents.
            guard safe.pointee.d.ptr != nil else { return false }
            if isEncrypted {
                try contents.budget.spend(on: safe.pointee.d.encrypted.pointee.enc_data.pointee.algorithm)
            }
            guard
                let bags = isEncrypted
                    ? PKCS12_unpack_p7encdata(safe, password, password.length) : PKCS12_unpack_p7data(safe)
            else { return false }
            defer { OPENSSL_sk_pop_free(bags) { PKCS12_SAFEBAG_free(OpaquePointer($0)) } }
            return try read(bags: bags, into: &contents, password: password)
        }
    }

    private func read(bags: OpaquePointer?, into contents: inout Contents, password: String?) throws -> Bool {
        for bag in Libcrypto.elements(of: bags) {
            switch PKCS12_SAFEBAG_get_nid(bag) {
            case NID_keyBag, NID_pkcs8ShroudedKeyBag:
                let plain = PKCS12_SAFEBAG_get0_p8inf(bag)
                if let shrouded = PKCS12_SAFEBAG_get0_pkcs8(bag) {
                    var algorithm: UnsafePointer<X509_ALGOR>?
                    X509_SIG_get0(shrouded, &algorithm, nil)
                    try contents.budget.spend(on: algorithm)
                }
                let decrypted = plain == nil ? PKCS12_decrypt_skey(bag, password, password.length) : nil
                defer { PKCS8_PRIV_KEY_INFO_free(decrypted) }
                guard let info = plain ?? decrypted, let key = Owned(EVP_PKCS82PKEY(info), freedBy: EVP_PKEY_free)
                else {
                    return false
                }
                contents.keys.append(key)
            case NID_certBag where PKCS12_SAFEBAG_get_bag_nid(bag) == NID_x509Certificate:
                guard let certificate = PKCS12_SAFEBAG_get1_cert(bag) else { return false }
                contents.certificates.append(try Certificate(owning: certificate))
            case NID_safeContentsBag:
                guard try read(bags: PKCS12_SAFEBAG_get0_safes(bag), into: &contents, password: password) else {
                    return false
                }
            default: break
            }
        }
        return true
    }
}

extension String? {
    fileprivate var length: Int32 { Int32(self?.utf8.count ?? 0) }
}
