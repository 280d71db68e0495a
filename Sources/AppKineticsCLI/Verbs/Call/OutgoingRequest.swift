import AppKinetics

/// A request that is ready to go, in any of the three ways that `call` can send one.
struct OutgoingRequest<File: NamedFile>: Sendable {
    let address: String
    let service: String
    let version: String
    let method: String
    let params: Value
    let attachments: [File]
    let foreground: Foreground
    let timeout: Duration?
}
