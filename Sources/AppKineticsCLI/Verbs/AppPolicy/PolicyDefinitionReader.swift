import KineticsCatalog
import KineticsModel
import KineticsProtocol

/// Reads an application policy definition. Its `pview` tree says which settings the app gets, and a `pview` with a key
/// puts them in an object of that name.
struct PolicyDefinitionReader {
    private static let mostSettings: Int = 2000

    private var policy: AppPolicy = AppPolicy()
    /// `setting`, `dl` and `do` elements, by kind and name.
    private var named: [[String]: XMLElement] = [:]
    private var paths: Set<[String]> = []

    static func read(_ bytes: [UInt8], source: String) throws -> AppPolicy {
        try Document.reading(source) {
            let root = try XMLElement.parse(Document.text(bytes, source: source))
            guard root.name == "AppPolicyDefinition", root["pview"] != nil else {
                throw root.problem("is not an AppPolicyDefinition with a <pview> in it.")
            }
            var reader = PolicyDefinitionReader()
            for element in root.children {
                guard let name = element.attributes["name"] else { continue }
                guard reader.named.updateValue(element, forKey: [element.name, name]) == nil else {
                    throw element.problem("repeats the name \(name.quoted).")
                }
            }
            for view in root.all("pview") { try reader.add(view, under: []) }
            return reader.policy
        }
    }

    private mutating func add(_ view: XMLElement, under parent: [String]) throws {
        // These are for the console alone.
        guard view["sendto"]?.attributes["client"]?.lowercased() != "none" else { return }
        let section = parent + (view.attributes["key"].flatMap { $0.isEmpty ? nil : [$0] } ?? [])
        if section != parent, !policy.sections.contains(section) {
            try claim(section, for: view)
            policy.sections.append(section)
        }
        for child in view.children {
            if child.name == "pview" { try add(child, under: section) }
            guard child.name == "pe" else { continue }
            let setting = try setting(from: target(of: child, kind: "setting"), under: section)
            guard !policy.settings.contains(setting) else { continue }
            try claim(setting.path, for: child)
            policy.settings.append(setting)
        }
    }

    private mutating func claim(_ path: [String], for element: XMLElement) throws {
        guard paths.insert(path).inserted else {
            throw element.problem("uses the key \(path.joined(separator: ".").quoted) a second time.")
        }
        guard paths.count <= Self.mostSettings else {
            throw element.problem("is past the limit of \(Self.mostSettings) settings.")
        }
    }

    private func target(of reference: XMLElement, kind: String) throws -> XMLElement {
        let name = reference.attributes["ref"] ?? ""
        guard let element = named[[kind, name]] else {
            throw reference.problem("refers to \(name.quoted), but no <\(kind)> has that name.")
        }
        return element
    }

    private func setting(from element: XMLElement, under section: [String]) throws -> AppPolicy.Setting {
        guard let control = element.children.first, let kind = AppPolicy.Setting.Kind(rawValue: control.name) else {
            throw element.problem("must hold one of: checkbox, text, textarea, select, multiselect, hidden.")
        }
        guard let key = control["key"]?.text, !key.isEmpty else { throw control.problem("has no <key>.") }
        var setting = AppPolicy.Setting(path: section + [key], kind: kind)
        let given = control["value"]
        switch kind {
        case .checkbox:
            guard
                let flag = ["true": true, "1": true, "false": false, "0": false, "": false][
                    given?.text.lowercased() ?? ""]
            else { throw control.problem("must have the value true or false.") }
            setting.initial = .bool(flag)
        case .text, .textarea, .hidden:
            setting.initial = .string(given?.text ?? "")
            setting.maximumLength = try control["maxlength"].map { limit in
                guard let length = Int(limit.text), length >= 0 else { throw limit.problem("must be a whole number.") }
                return length
            }
        case .select, .multiselect:
            guard let options = control["options"] else { throw control.problem("has no <options>.") }
            let list = options.attributes["ref"] == nil ? options : try target(of: options, kind: "dl")
            setting.choices = try list.all("dv").map { try Self.value(of: $0["value"] ?? $0, in: list) }
            guard let first = setting.choices.first else { throw list.problem("has no <dv>.") }
            let defaults =
                try given.map { $0.attributes["ref"] == nil ? [$0] : try target(of: $0, kind: "do").all("value") } ?? []
            let chosen = try defaults.filter { !$0.text.isEmpty }.map { try Self.value(of: $0, in: list) }
            setting.initial = kind == .select ? chosen.first ?? first : .array(chosen)
        }
        if kind != .hidden, let requirement = setting.requirement(unmetBy: setting.initial) {
            throw control.problem("has a default that is not \(requirement).")
        }
        return setting
    }

    /// The list of options gives the type, for defaults too.
    private static func value(of element: XMLElement, in list: XMLElement) throws -> Value {
        guard list.attributes["dtype"] == "number" else { return .string(element.text) }
        guard
            let number = Int64(element.text).map(Value.integer)
                ?? Double(element.text).flatMap({ $0.isFinite ? .double($0) : nil })
        else {
            throw element.problem("holds \(element.text.quoted), but its list is of numbers.")
        }
        return number
    }
}
