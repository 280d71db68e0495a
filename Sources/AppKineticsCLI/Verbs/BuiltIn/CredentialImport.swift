import AppKinetics
import FoundationEssentials
import KineticsProtocol
import KineticsServices
import KineticsSystem

/// Opens the file of `credential import`, and finds all that is wrong with it before anything is changed.
struct CredentialImport {
    private static let triesOnTerminal: Int = 3

    let invocation: Invocation

    private var path: String { invocation.arguments[0] }
    private var source: String { path == "-" ? "Standard input" : path.quoted }

    /// Those that have not expired. There is at least one.
    func read() async throws -> [Credential] {
        Secrecy.begin()
        let limit = Limits.credentialFileBytes
        let bytes =
            path == "-"
            ? try await invocation.readInput(limit: limit)
            : try await Workers.run { _ in try Files.read(path, limit: limit) }
        let credentials = try await open(PersonalInformationFile(Data(bytes), source: source))
        let now = Date()
        let current = credentials.filter { $0.certificate.notAfter >= now }
        for certificate in credentials.map(\.certificate) {
            guard let invalidity = certificate.invalidity(at: now) else { continue }
            let cause = "The certificate of \(certificate.subject.quoted) \(invalidity)"
            guard !current.isEmpty else {
                throw AppKineticsError(.invalidArgument, "\(cause).\nGet a new one from \(certificate.issuer.quoted).")
            }
            Console.say("Warning: \(cause), and is \(certificate.notAfter < now ? "left out" : "not used until then").")
        }
        return current
    }

    private func open(_ file: PersonalInformationFile) async throws -> [Credential] {
        if let unprotected = try file.credentials(password: "") { return unprotected }
        let isTyped = Environment["APPKINETICS_ASKPASS"] == nil
        for attempt in 0..<(isTyped ? Self.triesOnTerminal : 1) {
            let password = try await invocation.prompter.askForPassword(
                "Enter the password of the file \(path.quoted):", after: attempt == 0 ? nil : "That was wrong.")
            if let credentials = try file.credentials(password: password) { return credentials }
        }
        throw AppKineticsError(
            .wrongPassword,
            "The password of \(source) is wrong.\nGive the one that it was exported with, not that of AppKinetics.")
    }
}
