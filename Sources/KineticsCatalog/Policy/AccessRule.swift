/// One entry of the policy's `accessRules`.
struct AccessRule: Sendable {
    enum Verdict { case admits, asks, refuses }

    static let keys: [String] = AccessRules.Scope.keys + ["allow", "deny", "ask", "askAgainAfter"]

    let scope: AccessRules.Scope
    /// How long a consent lasts. Nil is until it is revoked.
    let period: Duration?
    /// Nil where it admits all that it does not refuse or ask about.
    private let allow: [AccessRules.Pattern]?
    private let deny: [AccessRules.Pattern]
    private let ask: [AccessRules.Pattern]

    init(_ fields: Fields) throws {
        func patterns(_ key: String) throws -> [AccessRules.Pattern]? {
            try fields.strings(key)?.map { try AccessRules.Pattern($0, at: key, in: fields) }
        }
        guard fields["allow"] != nil || fields["deny"] != nil || fields["ask"] != nil else {
            throw fields.problem("allow", "or \"deny\" is needed, or \"ask\".")
        }
        guard fields["askAgainAfter"] == nil || fields["ask"] != nil else {
            throw fields.problem("askAgainAfter", "needs \"ask\" beside it.")
        }
        scope = try AccessRules.Scope(fields)
        period = try fields.count("askAgainAfter", in: 1...Int(Int32.max)).map { .seconds($0) }
        allow = try patterns("allow")
        deny = try patterns("deny") ?? []
        ask = try patterns("ask") ?? []
    }

    var callers: [AccessRules.Pattern] { (allow ?? []) + deny + ask }

    /// Of `allow` and `ask`, the one that names the caller more closely decides, and `ask` if they are level.
    func verdict(on caller: String) -> Verdict {
        func precision(among patterns: [AccessRules.Pattern]?) -> Int? {
            patterns?.filter { $0.matches(caller) }.map(\.precision).max()
        }
        guard precision(among: deny) == nil else { return .refuses }
        let allowed = precision(among: allow)
        if let asked = precision(among: ask), asked >= allowed ?? 0 { return .asks }
        return allow == nil || allowed != nil ? .admits : .refuses
    }

    /// An app chooses its own bundle ID, so a prefix says nothing about whether it can be trusted.
    func allowsByName(_ caller: String) -> Bool { allow?.contains { !$0.isPrefix && $0.matches(caller) } == true }
}
