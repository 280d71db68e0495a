import FoundationEssentials
import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Operations {
    func addDelegateOperations() {
        answer(FetchKeyring.self, for: .delegate) { _, _, broker in
            KeyringOffer(
                keyring: try broker.keyrings.load().map { Data(try $0.stored()) },
                rules: broker.policies.policy.requiresPassword ? broker.policies.policy.passwordRules : nil,
                secondsSincePassword: broker.lock.state.lastPasswordEntry.map { Double(bootClock - $0) / 1e9 },
                lockout: broker.lock.lockout.map(WireError.init))
        }
        perform(StoreKeyring.self, for: .delegate) { request, connection, broker in
            try broker.maintenance.exclusively(.keyringChange) {
                try broker.keyrings.store(Array(request.keyring), replacing: request.base.map(Array.init))
            }
            broker.audit.record(.keyringChanged, app: connection.bundleID, "")
        }
        perform(BeginAttempt.self, for: .delegate) { request, connection, broker in
            try broker.lock.beginAttempt(request, by: connection)
        }
        perform(FinishAttempt.self, for: .delegate) { request, connection, broker in
            broker.lock.finishAttempt(request, by: connection)
        }
        answer(ReportUnlock.self, for: .delegate) { request, connection, broker in
            broker.lock.unlock(for: request.requester, by: connection)
            return broker.lock.state.epoch
        }
        perform(ApproveRelease.self, for: .delegate) { request, _, broker in

            if broker.lock.isOverdue { broker.stateChanged() }
            guard request.epoch == broker.lock.state.epoch else {
                throw AppKineticsError(.locked, "The apps have been locked since.")
            }
            if let bundleID = request.bundleID { try broker.checkStanding(of: broker.registry.app(bundleID)) }
        }
        perform(GrantActivation.self, for: .delegate) { request, _, broker in
            try Activator(broker: broker).grant(request)
        }
        perform(Vouch.self, for: .attached) { request, helper, broker in
            let candidate = broker.clients.connections(of: request.candidate.bundleID).first {
                $0.endpoint == request.candidate
            }
            guard let name = candidate?.activation?.candidacy?.helper, name == helper.bundleID,
                helper.identity?.role != .activation
            else {
                throw AppKineticsError(.notAllowed, "That app has not asked this one for help.")
            }
            candidate?.activation?.awaitsHelper = false
        }
    }
}
