import KineticsModel
import KineticsProtocol

/// Which requests policy refuses: those that are disabled, those from consumers that a rule keeps out, and those that
/// lack the person's consent.
package struct AccessRules: Sendable {
    /// The requests that one entry is about. What it leaves out matches anything.
    struct Scope: Sendable {
        static let keys: [String] = ["service", "version", "methods", "provider"]

        let service: Pattern
        let version: Version?
        let methods: [String]?
        let provider: Pattern?

        init(_ fields: Fields) throws {
            service = try Pattern(fields.requiredString("service"), at: "service", in: fields)
            version = try fields.string("version").map { text in
                try fields.checking("version") { try Version(text.trimmed) }
            }
            methods = try fields.strings("methods")?.map(\.trimmed)
            guard methods?.contains(where: { $0.isEmpty || $0 == "*" }) != true else {
                throw fields.problem("methods", "takes names, not patterns. Leave it out to match every method.")
            }
            guard methods != [] else {
                throw fields.problem(
                    "methods", "is empty, so it would match nothing. Leave it out to match every method.")
            }
            provider = try fields.string("provider").map { try Pattern($0, at: "provider", in: fields) }
        }

        /// Nil where it is about other providers. Nil for `app` stands for all of them.
        func restriction(for app: String?, mark: UInt8) -> Restriction? {
            guard provider?.matches(app ?? "") != false else { return nil }
            return Restriction(service: service.text, version: version, methods: methods, mark: mark)
        }

        func covers(service id: String, of app: String) -> Bool {
            provider?.matches(app) != false && service.matches(id)
        }

        func covers(_ route: Route, of app: String) -> Bool {
            restriction(for: app, mark: Restriction.passes)?.covers(route) == true
        }

        /// The error for its requests, where they are disabled.
        var disabledCode: AppKineticsError.Code {
            if methods != nil { return .methodDisabled }
            return version == nil ? .serviceDisabled : .versionDisabled
        }
    }

    /// An ID, a prefix such as `com.example.*`, or `*`.
    struct Pattern: Sendable {
        let text: String
        private let stem: String
        let isPrefix: Bool

        init(_ spelled: String, at key: String, in fields: Fields) throws {
            text = spelled.trimmed
            isPrefix = text == "*" || text.hasSuffix(".*")
            stem = isPrefix ? String(text.dropLast()) : text
            let sample = isPrefix ? stem + "x" : text
            guard (try? Identifier.checkBundleID(sample)) != nil else {
                throw fields.problem(
                    key, "holds \(text.quoted). Give an ID, a prefix such as \"com.example.*\", or \"*\".")
            }
        }

        func matches(_ id: String) -> Bool { isPrefix ? id.hasPrefix(stem) : id == stem }

        /// Higher for a pattern that matches fewer IDs.
        var precision: Int { isPrefix ? stem.utf8.count : .max }
    }

    /// What the rules have to know of a consumer.
    package struct Caller {
        let bundleID: String
        /// What it may ask for from a sandbox, as its registration has it. Nil unless that restricts it.
        package var declared: [Restriction]?
        /// By service, how long ago the person consented to its use with this provider.
        package var consentAges: [String: Duration] = [:]

        package init(_ bundleID: String) {
            self.bundleID = bundleID
        }
    }

    private(set) var disabled: [Scope] = []
    private(set) var rules: [AccessRule] = []

    init(_ policy: Fields) throws {
        disabled = try policy.objects("disabled", known: Scope.keys).map(Scope.init)
        rules = try policy.objects("accessRules", known: AccessRule.keys).map(AccessRule.init)
    }

    package var isEmpty: Bool { disabled.isEmpty && rules.isEmpty }

    /// The ages at which some rule asks for a consent again.
    package var consentPeriods: Set<Duration> { Set(rules.compactMap(\.period)) }

    /// The shortest of those that concern this consent.
    package func periodOfConsent(to service: String, of provider: String?, for caller: String) -> Duration? {
        let asking = rules.filter { $0.verdict(on: caller) == .asks && $0.scope.service.matches(service) }
        return asking.filter { provider == nil || $0.scope.covers(service: service, of: provider ?? "") }
            .compactMap(\.period).min()
    }

    /// What becomes of all that one app may ask of another. The first that covers a request decides, so the widest
    /// reason for refusing it comes first. Every rule that covers a request must let it through. Without a provider, it
    /// gives what holds for any.
    package func restrictions(on caller: Caller, calling provider: String?) -> [Restriction] {
        var restrictions: [Restriction] = []
        for code: AppKineticsError.Code in [.serviceDisabled, .versionDisabled, .methodDisabled] {
            restrictions += disabled.filter { $0.disabledCode == code }.compactMap {
                $0.restriction(for: provider, mark: UInt8(code.rawValue))
            }
        }
        restrictions += rules.filter { $0.verdict(on: caller.bundleID) == .refuses }.compactMap {
            $0.scope.restriction(for: provider, mark: UInt8(AppKineticsError.Code.notAllowed.rawValue))
        }
        restrictions += consentRestrictions(on: caller, calling: provider)
        guard let declared = caller.declared else { return restrictions }
        restrictions += declared
        restrictions += rules.filter { $0.allowsByName(caller.bundleID) }.compactMap {
            $0.scope.restriction(for: provider, mark: Restriction.passes)
        }
        return restrictions + [Restriction(service: "*", mark: Restriction.needsConsent)]
    }

    /// The rules that ask and the consents, by time. So a consent comes after each rule that finds it too old, and before
    /// the others.
    private func consentRestrictions(on caller: Caller, calling provider: String?) -> [Restriction] {
        var timed: [(time: Duration, restriction: Restriction)] = []
        for rule in rules where rule.verdict(on: caller.bundleID) == .asks {
            guard let asking = rule.scope.restriction(for: provider, mark: Restriction.needsConsent) else { continue }
            timed.append((rule.period ?? .seconds(Int64.max), asking))
        }
        for (service, age) in caller.consentAges.sorted(by: { $0.key < $1.key }) {
            timed.append((age, Restriction(service: service, mark: Restriction.passes)))
        }
        return timed.sorted { $0.time < $1.time }.map(\.restriction)
    }
}
