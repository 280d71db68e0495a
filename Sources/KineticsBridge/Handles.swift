import AppKinetics
import KineticsCatalog
import KineticsProtocol
import KineticsSystem

/// What a client holds by number: attachments, sequences, open files and databases. No number is used twice.
package final class Handles: Sendable {
    private struct State {
        var held: [Int: any Sendable] = [:]
        var lastNumber: Int = 0
        var isClosed: Bool = false
    }

    private let state: Guarded<State> = Guarded(State())

    /// Call it before making something that the client must then release.
    func checkRoom() throws {
        guard state.withLock({ $0.held.count }) < Limits.handlesPerClient else {
            throw AppKineticsError(
                .limitExceeded,
                "A program can hold \(Limits.handlesPerClient) handles at most. Release those it is done with.")
        }
    }

    func add(_ thing: some Sendable) -> Value {
        state.withLock { state in
            state.lastNumber += 1
            if !state.isClosed { state.held[state.lastNumber] = thing }
            return .integer(Int64(state.lastNumber))
        }
    }

    /// `kind` says what was expected, as in "an attachment".
    func find<Thing>(_ type: Thing.Type, called kind: String, in fields: Fields) throws -> Thing {
        let number = try fields.requiredNumber("handle")
        guard let thing = state.withLock({ $0.held[number] }) as? Thing else {
            throw fields.problem("handle", "is not \(kind) that this program holds. It may have been released.")
        }
        return thing
    }

    /// Whatever the handle stood for is closed once no operation uses it. An unknown number is no error.
    @discardableResult
    func release(_ number: Int) -> (any Sendable)? {
        let thing = state.withLock { $0.held.removeValue(forKey: number) }
        (thing as? Batches)?.cancel()
        return thing
    }

    /// Releases the handles in a result or a request, for a client that is done with it or will never see it.
    package func release(namedIn description: Value) {
        if let number = description["handle"]?.integer { release(Int(number)) }
        for key in ["attachments", "items"] {
            for part in description[key]?.array ?? [] { release(namedIn: part) }
        }
        if let reply = description["reply"] { release(namedIn: reply) }
    }

    package func releaseAll<Thing>(of type: Thing.Type) {
        let numbers = state.withLock { state in state.held.filter { $0.value is Thing }.keys }
        Workers.discard(numbers.compactMap(release))
    }

    package func releaseAll() {
        let numbers = state.withLock { state in
            state.isClosed = true
            return Array(state.held.keys)
        }
        // Closing a database may wait for the disk.
        Workers.discard(numbers.compactMap(release))
    }

    /// How a received attachment is shown to the client.
    func describe(_ attachment: Attachment) -> Value {
        ["handle": add(attachment), "name": .string(attachment.name), "size": .integer(Int64(attachment.size))]
    }

    func describe(_ request: Request) -> Value {
        var fields = details(of: request)
        fields["sender"] = .string(request.sender)
        fields["service"] = .string(request.service)
        fields["version"] = .string(request.version)
        fields["method"] = .string(request.method)
        fields["params"] = request.params
        return .dictionary(fields)
    }

    /// What is as it usually is, is left out.
    package func details(of request: Request) -> [String: Value] {
        var fields: [String: Value] = ["attachments": .array(request.attachments.map(describe))]
        if request.isStream { fields["stream"] = true }
        if !request.expectsReply { fields["oneWay"] = true }
        if request.foreground != .noPreference {
            fields["foreground"] = request.foreground == .receiver ? "receiver" : "sender"
            fields["activationToken"] = request.foreground.activationToken.map(Value.string)
        }
        return fields
    }

    package func describe(_ reply: Reply) -> Value {
        ["params": reply.params, "attachments": .array(reply.attachments.map(describe))]
    }
}
