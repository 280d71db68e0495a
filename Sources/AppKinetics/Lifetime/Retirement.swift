import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// Decides when a process stops taking work: when the user asks, when it has been idle for long, or when there is a newer
/// registration or program than the one that it was launched from.
///
/// It acts at once, so that a call which is made straight after a change cannot reach the old code.
final class Retirement {
    private let launch: LaunchedProgram?
    private let idleLimit: Duration?
    private let connection: BrokerConnection
    private let provider: Provider
    private var retire: (() -> Void)?
    private var idleAlarm: Alarm?
    private var nextProgramCheck: Instant = Instant(nanoseconds: 0)

    init(
        launch: LaunchedProgram?, idleLimit: Duration?, connection: BrokerConnection, provider: LoopBound<Provider>,
        retire: @escaping () -> Void
    ) {
        self.launch = launch
        self.idleLimit = idleLimit
        self.connection = connection
        self.provider = provider.value
        self.retire = retire
        idleAlarm = Alarm(on: provider.loop) { [unowned self] in checkIdleness() }
        if launch?.files.isEmpty == false { self.provider.beforeTakingWork = checkProgram }
    }

    func apply(_ change: SessionChange) {
        switch change {
        case .appState(let state):
            let isOutdated = launch.map { $0.revision != state.registrationRevision } ?? false
            if isOutdated || state.isDismissed == true {
                begin()
            } else {
                checkIdleness()
            }
        case .ended:
            retire = nil
            idleAlarm?.cancel()
        case .definitions, .missed, .outage: break
        }
    }

    private func checkProgram(isNewChannel: Bool) {
        let now = Instant.now
        guard isNewChannel || now >= nextProgramCheck else { return }
        nextProgramCheck = now + Limits.programCheck
        if launch?.files.contains(where: \.hasSuccessor) == true { begin() }
    }

    private func checkIdleness() {
        // A delegate stays while it holds the group key. It loses that by a change of state, which checks again.
        guard retire != nil, let idleLimit, connection.presence.groupKeyEpoch == nil else { return }
        let lastBusy = provider.runningHandlers > 0 ? Instant.now : provider.lastActivity
        if lastBusy + idleLimit > .now {
            idleAlarm?.set(at: lastBusy + idleLimit)
        } else {
            begin()
        }
    }

    private func begin() {
        idleAlarm?.cancel()
        retire.take()?()
    }
}
