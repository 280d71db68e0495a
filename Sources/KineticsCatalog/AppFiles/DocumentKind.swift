/// What a file that describes an app seems to be. A faulty one then gets the errors of its own kind.
package enum DocumentKind {
    case appFile, manifest, unclear
    /// A service definition, which often lies beside an app file.
    case definition

    package init(of bytes: [UInt8]) {
        guard let keys = try? Document.json(bytes, source: "").dictionary?.keys.map({ $0.trimmed.lowercased() }) else {
            let isXML = (try? Document.text(bytes, source: ""))?.trimmed.hasPrefix("<") == true
            self = isXML || bytes.starts(with: "bplist".utf8) ? .manifest : .unclear
            return
        }
        if keys.contains(where: { $0.hasPrefix("gd") || $0.hasPrefix("cfbundle") }) {
            self = .manifest
        } else if keys.contains("service-id") {
            self = .definition
        } else {
            self = AppFile.keys.contains { keys.contains($0.lowercased()) } ? .appFile : .unclear
        }
    }
}
