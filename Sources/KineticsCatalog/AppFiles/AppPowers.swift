import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What an app may do, as the person is asked to approve it. Its name, its version and its code are not part of that.
package struct AppPowers {
    /// What its sandbox shows for the sake of its command.
    package var codePlace: String?
    private let app: AppRegistration
    private let backgroundMinutes: Double

    package init(of app: AppRegistration, backgroundMinutes: Double = 0) {
        self.app = app
        self.backgroundMinutes = backgroundMinutes
    }

    /// The question for an app that is new. `notes` are further sentences about it.
    package func question(adding notes: [String]) -> String {
        let origin = app.dropIn.map { ["Installed as: \($0.quoted)."] } ?? []
        return (["Add the app \(title)?"] + gains(beyond: nil) + notes + origin).joined(separator: "\n  ")
    }

    /// The question for what an app gains. Nil where it gains nothing.
    package func question(beyond earlier: AppPowers) -> String? {
        let gains = gains(beyond: earlier)
        return gains.isEmpty ? nil : (["Let the app \(title) do more?"] + gains).joined(separator: "\n  ")
    }

    /// One sentence for each kind of power that `earlier` lacks, the weightiest first.
    package func gains(beyond earlier: AppPowers?) -> [String] {
        func added(_ label: String, _ names: (AppRegistration) -> [String]) -> String? {
            var seen = Set(earlier.map { names($0.app) } ?? [])
            let new = names(app).filter { seen.insert($0).inserted }
            return new.isEmpty ? nil : "\(label): \(new.joined(separator: ", "))."
        }
        let isLonger = backgroundMinutes > earlier?.backgroundMinutes ?? 0
        let lines = [
            command == earlier?.command ? nil : command.map { "Runs: \($0)." },
            sandboxGain(beyond: earlier),
            command == earlier?.command
                ? nil : codePlace.map { "Reads: \($0.shellWord.printable), which holds its code." },
            isLonger ? "Works while locked: for \(period) after you last typed the password." : nil,
            added("Provides") { $0.services.map(\.id) },
            added("URL schemes", \.urlSchemes),
            added("Is launched for") { $0.topics ?? [] },
            added("Calls") { $0.uses ?? [] },
            added("Defines, for all apps") { $0.definedNames.sorted() },
        ]
        return lines.compactMap { $0 }
    }

    /// Its name and version are quoted as in JSON, so that they cannot pass for more of the prompt.
    private var title: String {
        let details = [app.name.map { "\(Value.string($0))" }, app.version.map { "version \(Value.string($0))" }]
        let shown = details.compactMap { $0?.printable }.joined(separator: ", ")
        return shown.isEmpty ? app.bundleID : "\(app.bundleID) (\(shown))"
    }

    private var command: String? {
        func shown(_ words: [String]) -> String { words.map(\.shellWord).joined(separator: " ").printable }
        switch app.program {
        case .executable(let path):
            guard let arguments = app.arguments else { return shown([path]) }
            return "\(shown([path] + arguments.words)), in \(shown([arguments.folder]))"
        case .script(let words, let folder):
            return "\(shown(words)), as a \(app.isWorker == true ? "worker" : "handler") in \(shown([folder]))"
        case nil: return nil
        }
    }

    private var period: String {
        let units: [(name: String, minutes: Double)] = [("day", 1440), ("hour", 60), ("minute", 1)]
        let unit = units.first { backgroundMinutes.remainder(dividingBy: $0.minutes) == 0 } ?? ("second", 1.0 / 60)
        let count = Int((backgroundMinutes / unit.minutes).rounded())
        return "\(count) \(unit.name)\(count == 1 ? "" : "s")"
    }

    private func sandboxGain(beyond earlier: AppPowers?) -> String? {
        let wasUnconfined = earlier?.app.program != nil && earlier?.app.sandbox == nil
        guard app.program != nil, !wasUnconfined else { return nil }
        guard let sandbox = app.sandbox else { return "Sandbox: none, so it can do all that you can." }
        let known = earlier?.app.sandbox?.allowances
        let new = sandbox.allowances.filter { known?.contains($0) != true }
        guard !new.isEmpty else { return known == nil ? "Sandbox: allows nothing." : nil }
        return "Sandbox: allows \(new.map(\.description.shellWord.printable).joined(separator: ", "))."
    }
}

extension AppRegistration {
    /// The services and topics that its app file defines.
    fileprivate var definedNames: Set<String> {
        Set((definitions ?? [:]).keys.compactMap { try? ServiceRequirement($0).id }).union(definedTopics ?? [])
    }
}

extension AppDescription {
    /// The same without the powers that `approved` lacks. Its command stays, since whoever can change an app's file can
    /// change its code as well.
    package func limited(to approved: AppRegistration) -> AppDescription {
        var limited = self
        limited.services = services.filter { service in approved.services.contains { $0.id == service.id } }
        limited.urlSchemes = urlSchemes.filter(approved.urlSchemes.contains)
        limited.topics = topics.filter((approved.topics ?? []).contains)
        limited.uses = uses.filter((approved.uses ?? []).contains)
        let defined = approved.definedNames
        limited.definitions = definitions.filter { document in
            guard let definition = ServiceDefinition(stored: document) else { return false }
            return defined.isSuperset(of: [definition.key.id] + definition.topics.keys)
        }
        if approved.program == nil {
            limited.program = nil
            limited.arguments = nil
        }
        if let allowed = approved.sandbox?.allowances {
            limited.sandbox = Sandbox(allowing: (sandbox?.allowances ?? allowed).filter(allowed.contains))
        }
        return limited
    }
}
