import KineticsProtocol
import KineticsSystem

/// What the user does with the delegate on no app's behalf. Such a process has the agent's standing with the broker,
/// but does not serve.
package struct Person {
    private let home: Home
    private let prompter: WaitingPrompter

    package init(home: Home, prompter: WaitingPrompter) {
        self.home = home
        self.prompter = prompter
    }

    package func unlock() async throws { try await petition(DelegateProtocol.Petition(intent: .unlock)) }

    /// Throws unless the person says yes. In a new home, that sets the password.
    package func approve(_ question: String) async throws {
        try await petition(DelegateProtocol.Petition(intent: .approve, message: question))
    }

    package func approveDropIn(_ bundleID: String) async throws {
        try await withClient { try await $0.approveDropIn(at: bundleID) }
    }

    package func giveConsent(_ request: ConsentRequest) async throws {
        try await petition(DelegateProtocol.Petition(intent: .consent, consent: request))
    }

    package func changePassword() async throws {
        try await petition(DelegateProtocol.Petition(intent: .changePassword))
    }

    package func recover(with code: String) async throws {
        try await petition(DelegateProtocol.Petition(intent: .recover, recoveryCode: code))
    }

    /// Makes a code and has `show` give it to the user. The earlier code works until that has succeeded, and the new one
    /// from before it is shown. With `isContinuing`, a password that was typed a moment ago is not asked for again.
    package func createRecoveryCode(isContinuing: Bool = false, show: (String) throws -> Void) async throws {
        let outcome = try await petition(
            DelegateProtocol.Petition(
                intent: .createRecoveryCode, gracePeriod: isContinuing ? .infinity : nil, willConfirm: true))
        guard let code = outcome.recoveryCode else { throw AppKineticsError.violation("no recovery code") }
        try show(code)
        // A delegate of release 0.1.0 has replaced the earlier code already.
        guard let offer = outcome.offer else { return }
        do {
            try await petition(DelegateProtocol.Petition(intent: .confirmRecoveryCode, offer: offer))
        } catch let error as AppKineticsError where ![.invalidRecoveryCode, .wiped, .cancelled].contains(error.code) {
            throw AppKineticsError(error.code, "\(error.message)\nThe new code works, and an earlier one may still.")
        }
    }

    /// The delegate, if it answers nothing. One that is not running is launched.
    package func findSilentDelegate() async throws -> SilentProcess? {
        try await withClient { try await $0.findSilentDelegate() }
    }

    @discardableResult
    private func petition(_ petition: DelegateProtocol.Petition) async throws -> DelegateProtocol.Outcome {
        try await withClient { try await $0.submit(petition) }
    }

    private func withClient<Result>(_ body: (DelegateClient) async throws -> Result) async throws -> Result {
        let session = try await Session.forAgent(of: home, isResident: false, prompter: prompter)
        defer { session.end(because: AppKineticsError(wrapping: CancellationError())) }
        return try await body(session.delegateClient)
    }
}
