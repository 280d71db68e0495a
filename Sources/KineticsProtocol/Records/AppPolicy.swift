import KineticsModel

/// An app's own settings: what its definition declares, and what the administrator has set.
package struct AppPolicy: Codable, Hashable, Sendable {
    package struct Setting: Codable, Hashable, Sendable {
        package enum Kind: String, Codable, Sendable { case checkbox, text, textarea, select, multiselect, hidden }

        /// The keys of the sections that it lies in, then its own.
        package var path: [String]
        package let kind: Kind
        package var initial: Value = .null
        package var choices: [Value] = []
        package var maximumLength: Int?

        package init(path: [String], kind: Kind) {
            self.path = path
            self.kind = kind
        }

        var name: String { path.joined(separator: ".") }

        /// The requirement that `value` fails, worded to follow "must be", or nil if the value is valid.
        package func requirement(unmetBy value: Value) -> String? {
            func isChoice(_ candidate: Value) -> Bool {
                choices.contains { $0 == candidate || ($0.number != nil && $0.number == candidate.number) }
            }
            switch kind {
            case .checkbox: return value.bool == nil ? "true or false" : nil
            case .text, .textarea:
                let isFit = value.string.map { $0.count <= maximumLength ?? .max } == true
                return isFit ? nil : "a string" + (maximumLength.map { " of at most \($0) characters" } ?? "")
            case .select: return isChoice(value) ? nil : "one of \(Value.array(choices))"
            case .multiselect:
                return value.array.map { $0.allSatisfy(isChoice) && Set($0).count == $0.count } == true
                    ? nil : "an array of some of \(Value.array(choices))"
            case .hidden: return "left as the definition has it"
            }
        }
    }

    package static let backgroundAuthorizeKey: String = "GD_SDK_Security_AllowBackgroundAuthorize"
    package static let bypassUnlockKey: String = "GD_SDK_Security_AllowBypassUnlock"

    package var sections: [[String]] = []
    package var settings: [Setting] = []
    private var overrides: [String: Value] = [:]

    package init() {}

    /// The settings as the app gets them.
    package var values: Value {
        func build(_ prefix: [String]) -> Value {
            var entries: [String: Value] = [:]
            for section in sections where section.dropLast() == prefix[...] {
                entries[section[prefix.count]] = build(section)
            }
            for setting in settings where setting.path.dropLast() == prefix[...] {
                entries[setting.path[prefix.count]] = value(of: setting)
            }
            return .dictionary(entries)
        }
        return build([])
    }

    /// The value of the setting with this key, in whichever section it lies.
    package subscript(key: String) -> Value? { settings.first { $0.path.last == key }.map(value) }

    /// `key` is a setting's key, after those of its sections where it is not unique. Null restores the default.
    package mutating func set(_ key: String, to value: Value) throws {
        let matches = settings.first { $0.name == key }.map { [$0] } ?? settings.filter { $0.path.last == key }
        guard let setting = matches.first, matches.count == 1 else {
            let names = (matches.isEmpty ? settings.filter { $0.kind != .hidden } : matches).map(\.name).joined(
                separator: ", ")
            throw AppKineticsError(
                .invalidArgument,
                "\(matches.isEmpty ? "No setting has" : "Several settings have") the key \(key.quoted). Use one of: \(names.printable)"
            )
        }
        if value != .null, let requirement = setting.requirement(unmetBy: value) {
            throw AppKineticsError(.invalidArgument, "The setting \(key.quoted) must be \(requirement).")
        }
        overrides[setting.name] = value == .null ? nil : value
    }

    /// The period of Background Authorize, or zero.
    package var backgroundMinutes: Double {
        let setting = self[Self.backgroundAuthorizeKey]
        return setting?.number ?? setting?.string.flatMap(Double.init) ?? 0
    }

    /// Sets that period, whatever choices the definition offers, and declares the setting if the definition does not.
    package mutating func allowBackground(minutes: Double) {
        let key = Self.backgroundAuthorizeKey
        if self[key] == nil { settings.append(Setting(path: [key], kind: .select)) }
        guard let index = settings.firstIndex(where: { $0.path.last == key }) else { return }
        let number = Int64(exactly: minutes).map(Value.integer) ?? .double(minutes)
        let isText = settings[index].kind == .text || settings[index].kind == .textarea
        let value = isText ? .string(number.description) : number
        if settings[index].kind == .select, settings[index].requirement(unmetBy: value) != nil {
            settings[index].choices.append(value)
        }
        overrides[settings[index].name] = value
    }

    /// Takes over those of an earlier definition's overrides that still fit, and returns the names of the rest.
    package mutating func inherit(from earlier: AppPolicy) -> [String] {
        overrides = earlier.overrides.filter { name, value in
            settings.contains { $0.name == name && $0.requirement(unmetBy: value) == nil }
        }
        return earlier.overrides.keys.filter { overrides[$0] == nil }.sorted()
    }

    private func value(of setting: Setting) -> Value { overrides[setting.name] ?? setting.initial }
}
