import AppKinetics
import COpenSSL
import FoundationEssentials
import Glibc
import KineticsCrypto
import KineticsSystem

/// An X.509 certificate.
package struct Certificate {
    private static let idBytes: Int = 8

    /// The start of its SHA-256 fingerprint.
    package let id: String
    package let subject: String
    package let issuer: String
    package let notBefore: Date
    package let notAfter: Date
    package let keyType: String
    let der: Data
    let object: Owned<OpaquePointer>

    /// It takes over the caller's reference.
    init(owning pointer: OpaquePointer) throws {
        object = try Libcrypto.require(Owned(pointer, freedBy: X509_free), to: "read a certificate")
        der = try Libcrypto.written(to: "encode a certificate") { i2d_X509_bio($0, pointer) == 1 }
        id = try Digest.sha256(Array(der)).prefix(Self.idBytes).hex
        subject = try Self.text(of: X509_get_subject_name(pointer))
        issuer = try Self.text(of: X509_get_issuer_name(pointer))
        notBefore = try Self.date(of: X509_get0_notBefore(pointer))
        notAfter = try Self.date(of: X509_get0_notAfter(pointer))
        keyType = X509_get0_pubkey(pointer).flatMap(EVP_PKEY_get0_type_name).map { String(cString: $0) } ?? "unknown"
    }

    /// A name in DER, as `subject` and `issuer` spell it.
    static func text(ofName der: Data) throws -> String {
        let name = der.withUnsafeBytes { bytes in
            var start = bytes.bindMemory(to: UInt8.self).baseAddress
            return d2i_X509_NAME(nil, &start, bytes.count)
        }
        guard let name else { throw AppKineticsError(.invalidParams, "One of the issuers is not a name in DER.") }
        defer { X509_NAME_free(name) }
        return try text(of: name)
    }

    /// Neither of its two lists of usages, where it has them, leaves out the authentication of a TLS client.
    var suitsClient: Bool {
        allowsKeyUsage(KU_DIGITAL_SIGNATURE | KU_KEY_AGREEMENT)
            && object.use(X509_get_extended_key_usage) & UInt32(XKU_SSL_CLIENT | XKU_ANYEKU) != 0
    }

    var maySignDocuments: Bool { allowsKeyUsage(KU_DIGITAL_SIGNATURE | KU_NON_REPUDIATION) }

    /// The end of a sentence that says why it is not valid at that time. Nil where it is.
    package func invalidity(at time: Date) -> String? {
        if time > notAfter { return "expired on \(notAfter.day)" }
        return time < notBefore ? "is not valid before \(notBefore.day)" : nil
    }

    func wasIssued(by other: Certificate) -> Bool {
        object.use { own in other.object.use { X509_check_issued($0, own) == X509_V_OK } }
    }

    package var name: Value { ["id": .string(id), "subject": .string(subject), "issuer": .string(issuer)] }

    private func allowsKeyUsage(_ any: Int32) -> Bool { object.use(X509_get_key_usage) & UInt32(any) != 0 }

    private static func text(of name: OpaquePointer?) throws -> String {
        let bytes = try Libcrypto.written(to: "spell a name") { X509_NAME_print_ex($0, name, 0, AK_NAME_FORMAT) >= 0 }
        return String(decoding: bytes, as: UTF8.self)
    }

    private static func date(of time: UnsafePointer<ASN1_TIME>?) throws -> Date {
        var parts = tm()
        try Libcrypto.require(time != nil && ASN1_TIME_to_tm(time, &parts) == 1, to: "read a certificate's dates")
        return Date(timeIntervalSince1970: Double(timegm(&parts)))
    }
}

extension Date {
    /// As in 2030-01-31.
    package var day: String { String(ISO8601.string(from: self).prefix(10)) }
}
