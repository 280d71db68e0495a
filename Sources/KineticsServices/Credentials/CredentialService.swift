import AppKinetics
import FoundationEssentials

/// Answers the service `org.appkinetics.credentials`. No method adds, removes or gives out a key.
package struct CredentialService: Sendable {
    private let app: Application
    private let store: CredentialStore

    package init(as app: Application) {
        self.app = app
        store = CredentialStore(in: app.files)
    }

    /// Returns when the app is closed.
    package func serve() async throws {
        try await app.provide(app.bundleID) { request in
            try await app.checkIsInUse()
            let result = try await answer(request)
            // Hashing a file can take so long that a lock has come meanwhile.
            if !request.attachments.isEmpty { try await app.checkIsInUse() }
            return Reply(params: result)
        }
        try await app.waitUntilClosed()
    }

    private func answer(_ request: Request) async throws -> Value {
        switch request.method {
        case "list": return .array(try await store.all().map(\.description))
        case "choose": return try await credential(for: request).description
        case "sign":
            let credential = try await credential(for: request)
            return Self.reply(
                try await DetachedSignature.make(of: Self.content(of: request), by: credential), by: credential)
        case "signDigest":
            let credential = try await credential(for: request)
            return Self.reply(try request.params.decode(DigestSignature.self).make(by: credential), by: credential)
        case "verify":
            let signers = try await DetachedSignature.verify(
                request.params["signature"]?.bytes ?? Data(), of: Self.content(of: request), trusting: store.all())
            return ["signers": .array(signers.map(\.name))]
        default: throw request.methodNotFound
        }
    }

    private func credential(for request: Request) async throws -> Credential {
        let issuers = try (request.params["issuers"]?.array ?? []).map {
            try $0.string ?? Certificate.text(ofName: $0.bytes ?? Data())
        }
        return try await store.credential(id: request.params["id"]?.string, issuers: issuers)
    }

    private static func content(of request: Request) throws -> DetachedSignature.Content {
        switch (request.params["data"]?.bytes, request.attachments.first) {
        case (nil, let file?): return file.blocks
        case (let data?, nil):
            return DetachedSignature.Content { blocks in
                blocks.yield(data)
                blocks.finish()
            }
        default: throw AppKineticsError(.invalidParams, "Give the content either as data or as one attachment.")
        }
    }

    private static func reply(_ signature: Data, by credential: Credential) -> Value {
        ["id": .string(credential.certificate.id), "signature": .bytes(signature)]
    }
}
