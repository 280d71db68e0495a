import AppKinetics
import FoundationEssentials
import KineticsCatalog

/// The kinds of argument that operations take.
extension Fields {
    /// Unlike `requiredString`, it keeps the text as it is, which a path or a statement needs.
    func text(_ key: String) throws -> String {
        guard let text = try string(key) else { throw problem(key, "is missing.") }
        return text
    }

    func number(_ key: String) throws -> Int? { try count(key, in: 0...Int.max) }

    func requiredNumber(_ key: String) throws -> Int {
        guard let number = try number(key) else { throw problem(key, "is missing.") }
        return number
    }

    /// Text stands for its UTF-8.
    func data(_ key: String) throws -> Data {
        guard let data = self[key]?.bytes ?? self[key]?.string.map({ Data($0.utf8) }) else {
            throw problem(key, #"must be text, or bytes as {"$base64": "..."}."#)
        }
        return data
    }

    package func service() throws -> ServiceKey {
        try ServiceKey(id: text("service"), version: string("version").map(Version.init) ?? .initial)
    }

    package func seconds(_ key: String) throws -> Duration? {
        try optional(key, "a number of seconds from 0 to 1,000,000,000") { value in
            value.number.flatMap { (0...1e9).contains($0) ? .seconds($0) : nil }
        }
    }

    /// Zero stands for no deadline.
    package func timeout(or fallback: Duration?) throws -> Duration? {
        guard let given = try seconds("timeout") else { return fallback }
        return given == .zero ? nil : given
    }

    func foreground() throws -> Foreground {
        let wishes: [Value: Foreground] = ["none": .noPreference, "sender": .sender, "receiver": .receiver]
        let wish = try optional("foreground", #""none", "sender" or "receiver""#) { wishes[$0] } ?? .noPreference
        guard wish == .receiver, let token = try string("activationToken") else { return wish }
        return .receiver(activationToken: token)
    }
}
