import KineticsCatalog
import KineticsModel

/// The policy in force.
final class PolicyKeeper {
    private(set) var policy: Policy
    private let own: Stored<[String: Value]>

    init(registry: Registry) throws {
        own = try Stored("policy", in: registry, default: [:])
        policy = try Policy(.dictionary(own.value))
    }

    func change(_ request: ChangePolicy) throws {
        let settings = request.replacesAll ? request.settings : own.value.merging(request.settings) { $1 }
        let checked = try Policy(.dictionary(settings))
        try own.update { $0 = settings.filter { $0.value != .null } }
        policy = checked
    }
}
