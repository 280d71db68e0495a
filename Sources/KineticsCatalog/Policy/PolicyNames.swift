import KineticsModel
import KineticsProtocol

/// A name in a policy that matches nothing in the home.
package struct UnmatchedName: Sendable {
    /// The key of the policy under which it stands.
    package let key: String
    package let message: String
}

/// Finds the names in a policy that match nothing. They are allowed, since a policy may come before its apps, but a
/// rule with a misspelt name silently restricts nothing.
package struct PolicyNames {
    private let apps: [AppRegistration]
    private let definitions: DefinitionLibrary
    private let universalServices: [String]
    /// Every version of a service that an app provides or that has a definition.
    private let services: Set<ServiceKey>
    /// Those that an app is registered for or that have a definition.
    private let topics: [String]

    /// `universalServices` are those that reach every app without being registered.
    package init(apps: [AppRegistration], definitions: DefinitionLibrary, universalServices: [String]) {
        self.apps = apps
        self.definitions = definitions
        self.universalServices = universalServices
        services = Set(apps.flatMap(\.services) + definitions.all.map(\.key))
        topics = apps.flatMap { $0.topics ?? [] } + definitions.topics.keys
    }

    package func unmatched(in policy: Policy) -> [UnmatchedName] {
        var names: [UnmatchedName] = []
        func add(_ complaints: [String], key: String, index: Int? = nil) {
            let place = key + (index.map { "[\($0)]" } ?? "")
            names += complaints.map { UnmatchedName(key: key, message: "The policy's \(place) names \($0)") }
        }
        let bundleIDs = apps.map(\.bundleID)
        let configurable = bundleIDs + apps.map(\.entitlement.id)
        add(absent(policy.authDelegates, from: bundleIDs), key: "authDelegates")
        add(absent(policy.appConfigurations.keys.sorted(), from: configurable), key: "appConfig")
        for (index, scope) in policy.access.disabled.enumerated() {
            add(complaints(about: scope), key: "disabled", index: index)
        }
        for (index, scope) in policy.auditedCalls.scopes.enumerated() {
            add(complaints(about: scope), key: "auditCalls", index: index)
        }
        for (index, rule) in policy.access.rules.enumerated() {
            let callers = rule.callers.flatMap(complaints(aboutApps:))
            add(complaints(about: rule.scope) + callers, key: "accessRules", index: index)
        }
        for (index, rule) in policy.compliance.rules.enumerated() {
            add((rule.apps ?? []).flatMap(complaints(aboutApps:)), key: "compliance", index: index)
        }
        return names
    }

    private func absent(_ names: [String], from known: [String]) -> [String] {
        names.filter { !known.contains($0) }.map {
            "the app \($0.quoted), which is not registered.\(Self.hint(for: $0, among: known))"
        }
    }

    private func complaints(aboutApps pattern: AccessRules.Pattern) -> [String] {
        let bundleIDs = apps.map(\.bundleID)
        guard pattern.text != "*", !bundleIDs.contains(where: pattern.matches) else { return [] }
        return absent([pattern.text], from: bundleIDs)
    }

    private func complaints(about scope: AccessRules.Scope) -> [String] {
        let providers = scope.provider.map(complaints(aboutApps:)) ?? []
        // These have no definition, so nothing more can be said of their versions and methods.
        guard !universalServices.contains(where: scope.service.matches) else { return providers }
        let service = scope.service.text
        let namesActions = scope.methods?.allSatisfy { TopicAction(rawValue: $0) != nil }
        if namesActions != false, topics.contains(where: scope.service.matches) { return providers }
        if namesActions == true {
            // Topics need no registering, so only a near miss of a known one is suspect.
            let hint = Self.hint(for: service, among: topics)
            return (hint.isEmpty ? [] : ["the topic \(service.quoted), which is not known.\(hint)"]) + providers
        }
        let matching = services.filter { scope.service.matches($0.id) }
        if matching.isEmpty, topics.contains(where: scope.service.matches) {
            let actions = [TopicAction.publish.rawValue, TopicAction.subscribe.rawValue]
            let strays = scope.methods?.filter { !actions.contains($0) }.sorted() ?? []
            return strays.map {
                "the method \($0.quoted) of a topic, which has only publish and subscribe.\(Self.hint(for: $0, among: actions))"
            } + providers
        }
        guard !matching.isEmpty else {
            let hint = Self.hint(for: service, among: services.map(\.id) + universalServices + topics)
            return ["the service \(service.quoted), which no app provides.\(hint)"] + providers
        }
        if let version = scope.version, !matching.contains(where: { $0.version == version }) {
            return ["version \(version) of \(service.quoted), which no app provides."] + providers
        }
        let covered = matching.filter { scope.version == nil || $0.version == scope.version }
        let methods = unknownMethods(of: scope, in: covered)
        guard providers.isEmpty, let provider = scope.provider, provider.text != "*",
            !apps.contains(where: { provider.matches($0.bundleID) && $0.services.contains(where: covered.contains) })
        else { return methods + providers }
        return methods + ["the provider \(provider.text.quoted), which does not provide \(service.quoted)."]
    }

    private func unknownMethods(of scope: AccessRules.Scope, in covered: Set<ServiceKey>) -> [String] {
        let known = covered.compactMap { definitions[$0] }
        // A service without a definition may have any method.
        guard known.count == covered.count else { return [] }
        let methods = known.flatMap(\.methods.keys)
        return (scope.methods ?? []).filter { !methods.contains($0) }.map {
            "the method \($0.quoted), which \(scope.service.text.quoted) does not have.\(Self.hint(for: $0, among: methods))"
        }
    }

    private static func hint(for name: String, among known: [String]) -> String {
        name.nearest(among: known).map { " Did you mean \($0.quoted)?" } ?? ""
    }
}
