import KineticsModel
import KineticsProtocol

/// Which requests policy refuses: those that are disabled, and those from consumers that a rule keeps out.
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
        func restriction(for app: String?, code: AppKineticsError.Code) -> Restriction? {
            guard provider?.matches(app ?? "") != false else { return nil }
            return Restriction(service: service.text, version: version, methods: methods, code: code)
        }

        func covers(service id: String, of app: String) -> Bool {
            provider?.matches(app) != false && service.matches(id)
        }

        func covers(_ route: Route, of app: String) -> Bool {
            let isVersion = version == nil || version == route.service.version
            return covers(service: route.service.id, of: app) && isVersion && methods?.contains(route.method) != false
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
        private let isPrefix: Bool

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
    }

    private(set) var disabled: [Scope] = []
    private(set) var rules: [(scope: Scope, allow: [Pattern]?, deny: [Pattern])] = []

    init(_ policy: Fields) throws {
        disabled = try policy.objects("disabled", known: Scope.keys).map(Scope.init)
        rules = try policy.objects("accessRules", known: Scope.keys + ["allow", "deny"]).map { fields in
            func patterns(_ key: String) throws -> [Pattern]? {
                try fields.strings(key)?.map { try Pattern($0, at: key, in: fields) }
            }
            guard fields["allow"] != nil || fields["deny"] != nil else {
                throw fields.problem("allow", "or \"deny\" is needed.")
            }
            return (try Scope(fields), try patterns("allow"), try patterns("deny") ?? [])
        }
    }

    package var isEmpty: Bool { disabled.isEmpty && rules.isEmpty }

    /// All that one app may not ask of another. The first that covers a request gives its error, so the widest reason
    /// comes first. Every rule that covers a request must let it through. Without a provider, it gives what the app
    /// may ask of none.
    package func restrictions(on consumer: String, calling provider: String?) -> [Restriction] {
        var restrictions: [Restriction] = []
        for code: AppKineticsError.Code in [.serviceDisabled, .versionDisabled, .methodDisabled] {
            restrictions += disabled.filter { $0.disabledCode == code }.compactMap {
                $0.restriction(for: provider, code: code)
            }
        }
        for rule in rules {
            let isDenied = rule.deny.contains { $0.matches(consumer) }
            let isAllowed = rule.allow?.contains { $0.matches(consumer) } ?? true
            guard isDenied || !isAllowed, let restriction = rule.scope.restriction(for: provider, code: .notAllowed)
            else { continue }
            restrictions.append(restriction)
        }
        return restrictions
    }

    package static func error(numbered number: UInt8, for action: TopicAction, on topic: String, by app: String)
        -> AppKineticsError
    {
        let codes: [AppKineticsError.Code] = [.serviceDisabled, .versionDisabled, .methodDisabled]
        let deed = action == .publish ? "publish on" : "subscribe to"
        let disabled = codes.first { $0.rawValue == number }
        let what = "does not let \(disabled == nil ? app : "any app") \(deed) the topic \(topic)"
        return AppKineticsError(disabled ?? .notAllowed, "Policy \(what).\nSee it with: appkinetics policy show")
    }

    /// Puts a refusal into words. A frame carries only its number.
    package static func error(numbered number: Int, for route: Route, from consumer: String) -> AppKineticsError {
        if number == AppKineticsError.Code.locked.rawValue {
            return AppKineticsError(
                .locked, "No app may come to the front without the password. Give it with: appkinetics unlock")
        }
        if number == AppKineticsError.Code.blocked.rawValue {
            return AppKineticsError(
                .blocked, "The provider is blocked, so it may not come to the front. See: appkinetics app list")
        }
        let (code, what): (AppKineticsError.Code, String) =
            switch number {
            case AppKineticsError.Code.serviceDisabled.rawValue:
                (.serviceDisabled, "disables the service \(route.service.id)")
            case AppKineticsError.Code.versionDisabled.rawValue:
                (.versionDisabled, "disables version \(route.service.version) of \(route.service.id)")
            case AppKineticsError.Code.methodDisabled.rawValue:
                (.methodDisabled, "disables the method \(route.method.quoted) of \(route.service.id)")
            default: (.notAllowed, "does not let \(consumer) call \(route.method.quoted) of \(route.service.id)")
            }
        return AppKineticsError(code, "Policy \(what).\nSee it with: appkinetics policy show")
    }
}
