import AppKinetics
import COpenSSL
import FoundationEssentials
import KineticsSystem

/// A certificate with its private key, and the authorities above it.
package struct Credential {
    package let certificate: Certificate
    /// Its issuer comes first.
    let chain: [Certificate]
    let key: Owned<OpaquePointer>

    /// `others` may hold the chain, in any order and among unrelated ones.
    init(_ certificate: Certificate, key: Owned<OpaquePointer>, among others: [Certificate]) {
        self.certificate = certificate
        self.key = key
        var remaining = others.filter { $0.der != certificate.der }
        var chain: [Certificate] = []
        while let issuer = remaining.first(where: (chain.last ?? certificate).wasIssued) {
            remaining.removeAll { $0.der == issuer.der }
            chain.append(issuer)
        }
        self.chain = chain
    }

    /// Reads what `stored` gives.
    init(stored pem: Data) throws {
        let (key, certificates) = try Libcrypto.reading(pem) { bio in
            let key = Owned(PEM_read_bio_PrivateKey(bio, nil, nil, nil), freedBy: EVP_PKEY_free)
            var certificates: [Certificate] = []
            while let next = PEM_read_bio_X509(bio, nil, nil, nil) {
                certificates.append(try Certificate(owning: next))
            }
            return (key, certificates)
        }
        self.key = try Libcrypto.require(key, to: "read a stored key")
        certificate = try Libcrypto.require(certificates.first, to: "read a stored certificate")
        chain = Array(certificates.dropFirst())
    }

    /// The key and then the certificates, in PEM. It is for the container alone.
    var stored: Data {
        get throws {
            try Libcrypto.written(to: "encode a credential") { bio in
                key.use { PEM_write_bio_PKCS8PrivateKey(bio, $0, nil, nil, 0, nil, nil) } == 1
                    && ([certificate] + chain).allSatisfy { $0.object.use { PEM_write_bio_X509(bio, $0) } == 1 }
            }
        }
    }

    /// All that a caller may know of it.
    package var description: Value {
        [
            "id": .string(certificate.id), "subject": .string(certificate.subject),
            "issuer": .string(certificate.issuer),
            "notBefore": .string(ISO8601.string(from: certificate.notBefore)),
            "notAfter": .string(ISO8601.string(from: certificate.notAfter)), "keyType": .string(certificate.keyType),
            "certificate": .bytes(certificate.der), "chain": .array(chain.map { .bytes($0.der) }),
        ]
    }

    /// Whether it could be chosen for a TLS client. With no `issuers`, any will do.
    package func isEligible(at time: Date, issuers: [String] = []) -> Bool {
        let isFromIssuer = issuers.isEmpty || ([certificate] + chain).contains { issuers.contains($0.issuer) }
        return certificate.suitsClient && isFromIssuer && certificate.invalidity(at: time) == nil
    }
}
