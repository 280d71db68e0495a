import KineticsModel
import KineticsProtocol

extension Operations {
    /// What an app asks about itself.
    func addAuthorizationOperations() {
        perform(NoteActivity.self, for: .open) { _, _, broker in broker.lock.noteActivity() }
        perform(CheckScreen.self, for: .open) { request, connection, broker in
            try Privileges(broker: broker).checkScreen(request.screen, of: connection)
        }
        answer(FetchEntitlement.self, for: .open) { request, _, broker in
            try Entitlement.checkID(request.id)
            return broker.catalog.allEntitlements.filter { $0.id == request.id }.map(\.version).sorted()
        }
        perform(SetOwnBlock.self, for: .open) { request, connection, broker in
            let bundleID = try Directory(broker: broker).caller(connection).bundleID
            try broker.registry.changeStanding(of: bundleID) { try $0.setBlock(request.id, text: request.text) }
            broker.audit.record(request.text == nil ? .unblocked : .blocked, app: bundleID, "By the app itself.")
            broker.stateChanged()
        }
        perform(LockSelf.self, for: .open) { _, connection, broker in
            try broker.lockRemotely(Directory(broker: broker).caller(connection).bundleID)
        }
        answer(IssueBackgroundKey.self, for: .open) { _, connection, broker in
            try BackgroundKeys(broker: broker).issue(to: Directory(broker: broker).caller(connection))
        }
        answer(ReleaseBackgroundKey.self, for: .attached) { _, connection, broker in
            guard let identity = connection.identity, identity.role == .identity else {
                throw AppKineticsError(.notAllowed, "That needs the app's identity key.")
            }
            let key = try BackgroundKeys(broker: broker).release(
                of: broker.registry.app(identity.bundleID), to: connection.process)
            broker.audit.record(.backgroundAuthorized, app: identity.bundleID, "Process \(connection.process.pid).")
            return key
        }
    }
}
