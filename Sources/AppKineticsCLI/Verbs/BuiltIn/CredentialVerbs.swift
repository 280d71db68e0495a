import AppKinetics
import FoundationEssentials
import Glibc
import KineticsCatalog
import KineticsProtocol
import KineticsServices
import KineticsSystem

extension Verb {
    static let credentialImport: Verb = Verb(
        name: "credential import",
        summary: "Keep a client certificate and its key, from a PKCS #12 file, for your apps to use.",
        operands: [Operand("FILE")],
        options: [
            Option("--user", value: "EMAIL", help: "Whose apps may use it, where your apps belong to several users.")
        ],
        details: "It asks for the file's password. No command gives the key out again, so keep FILE somewhere safe.",
        example: "appkinetics credential import client.p12"
    ) { invocation in
        let credentials = try await CredentialImport(invocation: invocation).read()
        try await invocation.setUp(.credentials)
        try await invocation.setUp(.pkcs11, for: invocation.app(BuiltInApp.credentials.bundleID).user)
        try await invocation.withCredentials(noting: NoteFileUse(.change, by: "credential import")) { store in
            for credential in credentials { try await store.add(credential) }
        }
        let lines = credentials.map { "Imported \($0.certificate.id), for \($0.certificate.subject.printable)." }
        return Output(json: .array(credentials.map(\.description)), text: lines.joined(separator: "\n"))
    }

    static let credentialList: Verb = Verb(
        name: "credential list", summary: "List the shared credentials.",
        details: "The one that is used where no ID is given has the state default.",
        example: "appkinetics credential list"
    ) { invocation in
        let now = Date()
        let credentials = try await invocation.storedCredentials()
        let rows = credentials.enumerated().map { index, credential in
            let certificate = credential.certificate
            let state =
                certificate.invalidity(at: now) ?? (index == 0 && credential.isEligible(at: now) ? "default" : "valid")
            return [certificate.id, certificate.keyType, certificate.notAfter.day, state, certificate.subject]
        }
        let empty = "There are no credentials. Add one with: appkinetics credential import FILE"
        return Output(
            json: .array(credentials.map(\.description)),
            text: Table.render(header: ["ID", "KEY", "EXPIRES", "STATE", "SUBJECT"], rows, empty: empty))
    }

    static let credentialRemove: Verb = Verb(
        name: "credential remove", summary: "Destroy a credential and its key.", operands: [Operand("ID")],
        isDestructive: true, example: "appkinetics credential remove 5f0c2a9d41e7b863"
    ) { invocation in
        let id = invocation.arguments[0]
        guard try await invocation.summary(of: .credentials)?.user != nil else {
            throw AppKineticsError(.invalidArgument, CredentialStore.absence(of: id))
        }
        try await invocation.withCredentials(noting: NoteFileUse(.change, by: "credential remove")) {
            try await $0.remove(id)
        }
        return Output(json: ["id": .string(id)], text: "Removed \(id).")
    }

    static let credentialSign: Verb = Verb(
        name: "credential sign", summary: "Write a detached CMS signature of a file, in DER, to standard output.",
        operands: [Operand("FILE")],
        options: [
            .actAs,
            Option("--id", value: "ID", help: "The credential. By default, the latest that suits a TLS client."),
        ],
        details: "For FILE give - to read standard input.",
        example: "appkinetics credential sign --as com.example.notes plan.md >plan.md.p7s"
    ) { invocation in
        guard !Descriptor.standardOutput.isTerminal || invocation.arguments.has(Option.json.name) else {
            throw UsageError("A signature is not text. Send it to a file, as in: >FILE.p7s")
        }
        let source = try AttachmentSource(path: invocation.arguments[0])
        let params: Value = invocation.arguments.value("--id").map { ["id": .string($0)] } ?? [:]
        func sign<App: ActingApp>(as app: App) async throws -> Value {
            let files = try await AttachmentSource.seal([source], in: app)
            // Ctrl-C also ends the program that writes to a pipe, and the part that came must not be signed.
            try invocation.interruption.check()
            return try await app.call(.credentials, "sign", params, attaching: files)
        }
        let reply = try await invocation.actingByAnyRoute { try await sign(as: $0) }
        return try await invocation.output(of: reply, orBytesOf: "signature")
    }

    static let credentialVerify: Verb = Verb(
        name: "credential verify", summary: "Check a detached CMS signature, and name its signer.",
        operands: [Operand("FILE"), Operand("SIGNATURE")],
        details: "It trusts your credentials, and the authorities that were imported with them.",
        example: "appkinetics credential verify plan.md plan.md.p7s"
    ) { invocation in
        let path = invocation.arguments[0]
        let file = path == "-" ? try Invocation.readableInput() : try Files.open(path, O_RDONLY)
        let signature = Data(try await invocation.readDocument(invocation.arguments[1]))
        let content = DetachedSignature.Content(unfolding: {
            try await Workers.run { _ -> Data? in
                var block = Data(count: 1 << 20)
                let count = try block.withUnsafeMutableBytes(file.readSome)
                return count == 0 ? nil : block.prefix(count)
            }
        })
        do {
            let signers = try await DetachedSignature.verify(
                signature, of: content, trusting: invocation.storedCredentials())
            let lines = signers.map {
                "Signed by \($0.subject.printable), whose certificate is from \($0.issuer.printable)."
            }
            return Output(json: ["signers": .array(signers.map(\.name))], text: lines.joined(separator: "\n"))
        } catch var error as ServiceError {
            error.domain = BuiltInApp.credentials.bundleID
            throw error
        }
    }
}

extension Invocation {
    /// Only the person manages credentials, so the command opens the service's container and does not call it.
    fileprivate func withCredentials<Result>(
        noting use: NoteFileUse? = nil, _ body: (CredentialStore) async throws -> Result
    )
        async throws -> Result
    {
        var authorizer = try authorizer(for: BuiltInApp.credentials.bundleID)
        authorizer.autonomy = .never
        return try await acting(through: authorizer) { app in
            if let use { app.noteFileUse(use.kind, by: use.operation) }
            return try await body(CredentialStore(in: app.files))
        }
    }

    fileprivate func storedCredentials() async throws -> [Credential] {
        guard try await summary(of: .credentials)?.user != nil else { return [] }
        return try await withCredentials { try await $0.all() }
    }
}
