import FoundationEssentials
import KineticsSystem

/// Reports when a consent has grown too old for some rule, since verdicts are remembered and lanes carry their own.
final class ConsentClock {
    let lapses: Changes<Void> = Changes()
    private let registry: Registry
    private let policies: PolicyKeeper
    private var alarm: BootAlarm?

    init(registry: Registry, policies: PolicyKeeper, on loop: EventLoop) throws {
        self.registry = registry
        self.policies = policies
        alarm = try BootAlarm(on: loop) { [unowned self] in
            setAlarm()
            lapses.report(())
        }
        policies.changes.subscribe(self) { clock, _ in clock.setAlarm() }
        registry.appChanges.subscribe(self) { clock, change in
            if change.old?.consents != change.new?.consents { clock.setAlarm() }
        }
        setAlarm()
    }

    func stop() { alarm = nil }

    private func setAlarm() {
        let periods = policies.policy.access.consentPeriods
        let now = Date()
        let entries = periods.isEmpty ? [] : registry.apps.all.flatMap { $0.consents?.entries ?? [] }
        let waits = entries.compactMap { entry in periods.map { $0 - entry.age(at: now) }.filter { $0 > .zero }.min() }
        // The two clocks are read at different moments, so the alarm comes a little late rather than early.
        alarm?.set(at: waits.min().map { bootClock + ($0 + .milliseconds(1)).nanoseconds })
    }
}
