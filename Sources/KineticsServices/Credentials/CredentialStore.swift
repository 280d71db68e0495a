import AppKinetics
import FoundationEssentials

/// The credentials in the service's container, one file for each. It keeps nothing in memory, so that the command line can
/// change them beside a running service.
package struct CredentialStore: Sendable {
    /// As the service's definition numbers them.
    enum Failure: Int {
        case noCredential = 1
        case notValid, badSignature

        func callAsFunction(_ message: String) -> ServiceError { ServiceError(code: rawValue, message: message) }
    }

    private let files: SecureFiles

    package init(in files: SecureFiles) { self.files = files }

    /// Those that could be chosen come first, and among equals the latest.
    package func all(at time: Date = Date()) async throws -> [Credential] {
        var credentials: [Credential] = []
        for item in try await files.list() where item.name.hasSuffix(Self.suffix) {
            do {
                credentials.append(try Credential(stored: await files.read(item.name)))
            } catch let error as AppKineticsError where error.code == .fileNotFound {
                // It has just been removed.
            }
        }
        func rank(_ credential: Credential) -> (Int, Date, String) {
            (credential.isEligible(at: time) ? 1 : 0, credential.certificate.notBefore, credential.certificate.id)
        }
        return credentials.sorted { rank($0) > rank($1) }
    }

    package func add(_ credential: Credential) async throws {
        try await files.write(credential.stored, to: credential.certificate.id + Self.suffix)
    }

    /// It does not read the file, so a damaged one can be removed too.
    package func remove(_ id: String) async throws {
        let name = id.lowercased() + Self.suffix
        guard try await files.list().contains(where: { $0.name == name }) else {
            throw AppKineticsError(.invalidArgument, Self.absence(of: id))
        }
        try await files.remove(name)
    }

    /// The one with this ID, or else the latest that suits a TLS client.
    func credential(id: String?, issuers: [String], at time: Date = Date()) async throws -> Credential {
        let credentials = try await all(at: time)
        guard let id else {
            if let chosen = credentials.first(where: { $0.isEligible(at: time, issuers: issuers) }) { return chosen }
            let origin = issuers.isEmpty ? "" : ", is from one of those issuers"
            throw Failure.noCredential(
                "No credential is valid now\(origin) and suits a TLS client.\nName one by its ID, from: appkinetics credential list"
            )
        }
        guard let named = credentials.first(where: { $0.certificate.id == id.lowercased() }) else {
            throw Failure.noCredential(Self.absence(of: id))
        }
        if let invalidity = named.certificate.invalidity(at: time) {
            throw Failure.notValid(
                "The certificate \(id) \(invalidity).\nImport another with: appkinetics credential import FILE")
        }
        return named
    }

    private static let suffix: String = ".pem"

    package static func absence(of id: String) -> String {
        "There is no credential \(id.quoted).\nSee their IDs with: appkinetics credential list"
    }
}
