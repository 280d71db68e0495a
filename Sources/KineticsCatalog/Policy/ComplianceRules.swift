import KineticsModel
import KineticsProtocol

/// What the policy's `compliance` asks of apps and their processes.
package struct ComplianceRules: Sendable {
    /// What is known of a connected process.
    package struct Process {
        let library: Version
        let isTraced: Bool

        package init(library: Version, isTraced: Bool) {
            self.library = library
            self.isTraced = isTraced
        }
    }

    package struct Violation: Equatable, Sendable {
        /// Sentences with the cause, and on a second line the fix.
        package let text: String
        package let wipes: Bool
        /// Whether a process has done it. An update mends any other.
        package fileprivate(set) var isOfProcess: Bool = false

        package var cause: String { text.firstLine ?? text }
    }

    struct Rule: Sendable {
        /// Nil for all.
        let apps: [AccessRules.Pattern]?
        fileprivate(set) var minimumVersion: Version?
        let updateURL: String?
        let disallowedLibraries: [Version]
        let forbidsTracing: Bool
        fileprivate(set) var wipes: Bool

        /// What it asks of one app, or nil where it is not for that one.
        func applied(to bundleID: String) -> Rule? {
            guard apps?.contains(where: { $0.matches(bundleID) }) != false else { return nil }
            guard BuiltInApp(bundleID: bundleID) != nil else { return self }
            // A built-in app has no version of its own, and nobody thinks of the private keys when writing "*".
            var rule = self
            rule.minimumVersion = nil
            rule.wipes = wipes && apps?.contains { $0.text == bundleID } == true
            return rule
        }
    }

    let rules: [Rule]

    init(_ policy: Fields) throws {
        let keys = ["apps", "minimumVersion", "updateURL", "disallowedLibraries", "traced", "action"]
        rules = try policy.objects("compliance", known: keys).map(Rule.init)
        guard
            rules.reduce(0, { $0 + max(1, $1.apps?.count ?? 0) + $1.disallowedLibraries.count })
                <= Limits.complianceEntries
        else {
            throw policy.problem(
                "compliance", "names over \(Limits.complianceEntries) apps and versions. Use prefixes.")
        }
    }

    package var isEmpty: Bool { rules.isEmpty }

    package func forbidsTracing(of bundleID: String) -> Bool {
        rules.contains { $0.forbidsTracing && $0.applied(to: bundleID) != nil }
    }

    /// The gravest, if there is any.
    package func violation(by app: AppRegistration, with processes: [Process]) -> Violation? {
        let all = rules.compactMap { $0.applied(to: app.bundleID) }.flatMap { rule in
            [rule.violation(by: app)] + processes.map(rule.violation)
        }.compactMap { $0 }
        return all.first { $0.wipes && $0.isOfProcess } ?? all.first(where: \.wipes) ?? all.first
    }
}

extension ComplianceRules.Rule {
    fileprivate init(_ fields: Fields) throws {
        apps = try fields.strings("apps")?.map { try AccessRules.Pattern($0, at: "apps", in: fields) }
        minimumVersion = try fields.optional("minimumVersion", #"a version in double quotes, as in "2.10""#) { value in
            value.string.flatMap { try? Version($0.trimmed) }
        }
        updateURL = try fields.string("updateURL")?.trimmed
        let libraries = try fields.strings("disallowedLibraries") ?? []
        disallowedLibraries = try fields.checking("disallowedLibraries") {
            try libraries.map { try Version($0.trimmed) }
        }
        forbidsTracing = try fields.bool("traced") == true
        wipes =
            try fields.optional("action", #""block" or "wipe""#) { ["block": false, "wipe": true][$0.string?.trimmed] }
            == true

        guard minimumVersion != nil || !disallowedLibraries.isEmpty || forbidsTracing else {
            throw Fields.problem(
                fields.path, #"asks for nothing. Give it "minimumVersion", "disallowedLibraries" or "traced": true."#)
        }
        guard apps?.isEmpty == false || (apps == nil && minimumVersion == nil && !wipes) else {
            throw fields.problem("apps", "must list the apps that the rule is for.")
        }
        if let updateURL {
            guard (try? URLScheme.of(url: updateURL)) != nil else {
                throw fields.problem("updateURL", #"must be a URL, as in "https://example.com/download"."#)
            }
            guard updateURL.utf8.count <= Limits.updateURLBytes else {
                throw fields.problem("updateURL", "is over \(Limits.updateURLBytes) bytes.")
            }
        }
    }

    private var update: String { updateURL.map { "Update it from: \($0)" } ?? "Update it." }

    fileprivate func violation(by app: AppRegistration) -> ComplianceRules.Violation? {
        guard let minimumVersion else { return nil }
        guard let version = app.comparableVersion else {
            // No data is destroyed on a guess.
            return ComplianceRules.Violation(
                text:
                    "Policy needs version \(minimumVersion) or later, and its app file or manifest gives no version in numbers.\n\(update)",
                wipes: false)
        }
        guard version < minimumVersion else { return nil }
        return ComplianceRules.Violation(
            text: "Policy needs version \(minimumVersion) or later, and this is \(version).\n\(update)", wipes: wipes)
    }

    fileprivate func violation(by process: ComplianceRules.Process) -> ComplianceRules.Violation? {
        if disallowedLibraries.contains(process.library) {
            return ComplianceRules.Violation(
                text:
                    "One of its processes uses version \(process.library) of the library, which policy does not allow.\n\(update)",
                wipes: wipes, isOfProcess: true)
        }
        guard forbidsTracing, process.isTraced else { return nil }
        return ComplianceRules.Violation(
            text:
                "One of its processes has been traced, which policy does not allow.\nStart it again without a debugger.",
            wipes: wipes, isOfProcess: true)
    }
}

extension AppRegistration {
    /// The numbers with which its version starts, as in "v2.1-beta".
    fileprivate var comparableVersion: Version? {
        // Release 0.1.0 kept a manifest's version only in the entitlement, where the default may stand for none.
        guard let version else { return entitlement.version == .initial ? nil : entitlement.version }
        let numbers = version.drop { $0 == "v" }.prefix { $0.isNumber || $0 == "." }
        return try? Version(numbers.split(separator: ".").prefix(4).joined(separator: "."))
    }
}
