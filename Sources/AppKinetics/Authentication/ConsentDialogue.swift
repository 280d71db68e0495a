import KineticsProtocol

/// Asks the person whether an app may make a request, and tells the broker the answer.
struct ConsentDialogue {
    let request: ConsentRequest
    let dialogues: Dialogues

    func run() async throws {
        let broker = dialogues.broker
        // It may have been given or refused while this dialogue waited for its turn.
        let wanted = try await broker.request(FetchConsent(request))
        guard let question = wanted.question else { return }
        do {
            // An app that knows the password must not be able to say yes to itself.
            try await dialogues.approve(question, withPasswordFrom: .trusted(proven: nil))
        } catch {
            let error = AppKineticsError(wrapping: error)
            guard request.route != nil, error.isRefusalToAnswer else { throw error }
            // A task of its own, since this one is cancelled if the caller has gone.
            _ = try await Task(executorPreference: broker.loop) {
                try await broker.request(SettleConsent(wanted, isGiven: false))
            }.value
            let cause = error.code == .timedOut ? "Nobody answered." : "The person has refused it."
            throw AppKineticsError(
                .notAllowed,
                "\(wanted.caller) has asked for consent to \(wanted.deed). \(cause)\nAllow it with: \(wanted.command)")
        }
        try await broker.request(SettleConsent(wanted, isGiven: true))
    }
}

extension AppKineticsError {
    /// An app that takes its question back counts as refused too, or it could make a prompt appear again and again.
    var isRefusalToAnswer: Bool { [.promptCancelled, .timedOut, .cancelled].contains(code) }
}
