import AppKinetics
import KineticsCatalog

/// The app's own state, the lock, discovery and the foreground.
extension Operation {
    static let standing: [Operation] = [
        Operation("info") { input in
            let info = try describeApp(input.app)
            return { info }
        },
        Operation("watch") { input in
            try input.handles.checkRoom()
            let events = input.app.events
            let batches = Batches(on: input.app.executor, handles: input.handles) { offer in
                for await event in events { try await offer { Batches.items([describe(event)]) } }
                return nil
            }
            let handle = input.handles.add(batches)
            return { ["handle": handle] }
        },
        Operation("providers", ["service", "version"]) { input in
            let service = try input.fields.string("service")
            let version = try input.fields.string("version")
            return { [app = input.app] in try Value(encoding: await app.providers(of: service, version: version)) }
        },
        Operation("serverProviders", ["service", "version"]) { input in
            let service = try input.fields.string("service")
            let version = try input.fields.string("version")
            return { [app = input.app] in try Value(encoding: await app.serverProviders(of: service, version: version))
            }
        },
        Operation("entitlementVersions", ["entitlement"]) { input in
            let id = try input.fields.text("entitlement")
            return { [app = input.app] in try Value(encoding: await app.entitlementVersions(of: id)) }
        },
        Operation("open", ["url", "activationToken"]) { input in
            let url = try input.fields.text("url")
            let token = try input.fields.string("activationToken")
            return doing { [app = input.app] in try await app.open(url, activationToken: token) }
        },
        Operation("bringToFront", ["to", "activationToken"]) { input in
            let address = try input.fields.text("to")
            let token = try input.fields.string("activationToken")
            return doing { [app = input.app] in try await app.bringToFront(address, activationToken: token) }
        },
        Operation("requestFront", ["from"]) { input in
            let address = try input.fields.text("from")
            return doing { [app = input.app] in try await app.requestFront(from: address) }
        },
        Operation("noteUserActivity") { input in doing { [app = input.app] in app.noteUserActivity() } },
        Operation("noteForeground") { input in doing { [app = input.app] in app.noteForeground() } },
        Operation("unlock") { input in doing { [app = input.app] in try await app.unlock() } },
        Operation("changePassword") { input in doing { [app = input.app] in try await app.changePassword() } },
        Operation("lockRemotely") { input in doing { [app = input.app] in try await app.lockRemotely() } },
        Operation("reauthenticate", ["message", "gracePeriod"]) { input in
            let message = try input.fields.string("message")
            let period = try input.fields.seconds("gracePeriod")
            return doing { [app = input.app] in try await app.reauthenticate(because: message, gracePeriod: period) }
        },
        Operation("checkMayShow", ["screen"]) { input in
            let screen = try input.fields.text("screen")
            return doing { [app = input.app] in try await app.checkMayShow(screen: screen) }
        },
        Operation("block", ["id", "message"]) { input in
            let id = try input.fields.text("id")
            let message = try input.fields.text("message")
            return doing { [app = input.app] in try await app.block(id: id, message: message) }
        },
        Operation("unblock", ["id"]) { input in
            let id = try input.fields.text("id")
            return doing { [app = input.app] in try await app.unblock(id: id) }
        },
    ]

    private static func describeApp(_ app: Application) throws -> Value {
        [
            "bundleID": .string(app.bundleID), "user": .string(app.user),
            "restriction": app.restriction.map { RPCError($0).value } ?? .null,
            "configuration": try Value(encoding: app.configuration), "policy": app.policy,
        ]
    }

    private static func describe(_ event: Event) -> Value {
        var fields: [String: Value] = ["kind": .string(event.kind.description)]
        fields["reason"] = event.reason.map { RPCError($0).value }
        fields["sender"] = event.sender.map(Value.string)
        fields["activationToken"] = event.activationToken.map(Value.string)
        fields["url"] = event.url.map(Value.string)
        return .dictionary(fields)
    }
}
