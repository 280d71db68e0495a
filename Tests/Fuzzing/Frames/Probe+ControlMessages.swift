import FoundationEssentials
import KineticsModel
import KineticsProtocol

extension Probe {
    /// An input is the size of each frame's share, and then a message.
    static func controlMessages() throws -> Probe {
        let limit = 2048
        let notices: [any Notice.Type] = [
            Attach.self, Announce.self, Activate.self, Resolve.self, OpenChannel.self, ChannelOpened.self,
            ChannelClosed.self, Resend.self, Refused.self, AppState.self, CheckScreen.self, FetchEntitlement.self,
            SetOwnBlock.self, StoreKeyring.self, BeginAttempt.self, FinishAttempt.self, ReportUnlock.self,
            ApproveRelease.self, GrantActivation.self, Vouch.self, Discover.self, LaneOpened.self, LaneLeft.self,
            LaneRefused.self, CheckStreams.self, CheckInterest.self, FetchSubscribers.self, EventsUndelivered.self,
            EventsMissed.self, IssueTicket.self, StartApp.self, DismissApp.self, ComeToFront.self, NoteFileUse.self,
            FetchApproval.self, GrantApproval.self, CheckConsent.self, FetchConsent.self, SettleConsent.self,
            RevokeConsent.self, ReportLaunchFailure.self,
        ]
        let answers: [any Codable.Type] = [Resolution.self, KeyringOffer.self, Discovery.self]
        let messages =
            try notices.map { type -> Value in
                let body = type == AppState.self ? try everyState() : everyField()
                return ["id": 1, "op": .string(type.name), "body": try trimming(body, to: type)]
            } + answers.map { ["id": 1, "body": try trimming(everyField(), to: $0)] }
        let seeds: [[UInt8]] = try messages.map { try [40] + CBORWriter.encode($0) }

        return Probe(name: "control", seeds: seeds) { bytes in
            var input = Input(bytes)
            let share = Int(input.byte()) + 1
            let whole = Array(input.rest)
            let assembled = try unlessRefused { try assemble(whole, share: share, limit: limit) }
            let direct = whole.count > limit ? nil : try unlessRefused { try whole.decodeCBOR(ControlMessage.self) }
            try demand(
                Value(encoding: assembled).isIdentical(to: Value(encoding: direct)), "cuts do not change a message")
            guard let assembled, let body = try unlessRefused({ try assembled.content(Value.self) }) else {
                return false
            }
            let types: [any Codable.Type] = assembled.op == nil ? answers : notices.filter { $0.name == assembled.op }
            return try types.map { try body.survivesRoundTrip(as: $0) }.contains(true)
        }
    }

    private static func assemble(_ bytes: [UInt8], share: Int, limit: Int) throws -> ControlMessage {
        var input = Input(bytes)
        var assembler = ControlAssembler()
        while true {
            let part = input.take(share)
            let frame = Frame.make(input.rest.isEmpty ? .control : .controlPart, payload: part)
            let message = try frame.withUnsafeBytes { try assembler.add(Frame($0), limit: limit) }
            try demand((message != nil) == input.rest.isEmpty, "the last frame, and no other, ends a message")
            if let message { return message }
        }
    }

    /// Leaves only the fields that `type` has.
    private static func trimming<Content: Codable>(_ body: Value, to type: Content.Type) throws -> Value {
        try Value(encoding: body.decode(type))
    }

    private static func everyState() throws -> Value {
        var state = AppState(isLocked: false, lockEpoch: 3, isDelegate: true)
        state.restriction = WireError(ServiceError(code: 7, message: "No.", userInfo: ["why": [1.5]]))
        return try Value(encoding: state)
    }

    private static func everyField() -> Value {
        let id: Value = .bytes(Data(1...16))
        let key: Value = .bytes(Data(1...32))
        let endpoint: Value = ["bundleID": "a.b", "process": ["pid": 7, "started": 9], "instance": id]
        let interest: Value = ["topic": "a.b", "sender": "c.d"]
        let resumption: Value = ["channel": id, "purpose": "service", "isProvider": true, "peer": endpoint]
        return [
            "instance": id, "channel": id, "attempt": id, "identityKey": key, "channelKey": key, "publicKey": key,
            "keyring": key,
            "presence": ["services": ["a.b@1.2"], "isResident": true, "groupKeyEpoch": 3, "interests": [interest]],
            "resume": [resumption], "proof": ["user": "u", "accessKey": "k", "isEasy": false], "address": "a.b",
            "purpose": "service", "service": "a.b@1", "method": "m", "display": ["DISPLAY": ":0"], "isProvider": false,
            "ownRole": "channel", "sequence": 5, "error": ["code": 3, "name": "general", "message": "No."],
            "peer": ["endpoint": endpoint, "publicKey": key, "role": "activation", "candidacy": ["user": "u"]],
            "screen": "s", "id": "a.b", "text": "t", "wasRight": true, "requester": "a.b", "epoch": 3,
            "bundleID": "a.b", "user": "u", "candidate": endpoint, "isConfined": true, "secondsSincePassword": 1.5,
            "apps": [], "servers": [], "permit": id, "route": key, "consumer": "a.b", "routes": [key],
            "interest": interest, "topic": "a.b", "sender": "c.d", "count": 2, "kind": "read", "operation": "files get",
            "request": ["caller": "a.b", "address": "c.d", "service": "e.f", "route": key], "caller": "a.b",
            "wanted": ["caller": "a.b", "activation": "1 u", "provider": "c.d", "service": "e.f"], "isGiven": true,
            "cause": "No.", "library": "0.2.0", "isInBackground": true,
            "approval": ["bundleID": "a.b", "question": "Add it?"],
            "subscriber": ["bundleID": "a.b", "endpoint": endpoint, "mayLaunch": true],
            "restrictions": [["service": "a.*", "version": "1.2", "methods": ["m"], "code": 7]],
        ]
    }
}
