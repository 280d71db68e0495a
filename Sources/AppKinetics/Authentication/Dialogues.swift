import FoundationEssentials
import KineticsContainer
import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// What a delegate asks the person, and does with the keyring, for each kind of petition.
///
/// Two may overlap while one waits for the person, so each stores a keyring only in place of the one that it read.
struct Dialogues: Sendable {
    /// A keyring that has been opened.
    private struct Opening {
        let key: GroupKey
        /// Nil where the keyring has none.
        var password: String?
        /// The waiter that gave the password.
        var answerer: Waiter.Ticket?
    }

    private enum Verdict<Accepted> {
        case accepted(Accepted)
        /// Whoever gave the answer is asked again, if they have tries left at this sitting.
        case retry(problem: String, orFail: AppKineticsError)
        case refused(AppKineticsError)
    }

    private static let triesAtOneSitting: Int = 3
    private static let recoveryCodeGroups: Int = 5
    /// Long enough to take up the offer of a recovery code after choosing the first password.
    private static let longestRecoveryGrace: Double = 60

    let broker: BrokerClient
    let home: Home
    let conversation: PromptDesk.Conversation
    let holder: GroupKeyHolder
    let attempts: Turnstile
    /// Who it is for, as prompts and the audit log name them.
    let requester: String

    /// Opens or makes the keyring, and brings it into line with policy.
    func unlock(mayCreate: Bool) async throws {
        let (keyring, offer) = try await fetch()
        guard let keyring else {
            guard mayCreate else { throw Self.noKeyring }
            try await createKeyring(
                offer, asking: "Choose the AppKinetics password for \(requester) and all your other apps:", of: .anyone)
            return
        }
        guard let key = try await holder.approvedKey(for: nil) else {
            try await authenticate("AppKinetics password for \(requester):")
            return
        }
        if offer.rules == nil, keyring.password != nil {
            try await setPassword(of: keyring, key: key, offer, asking: "")
        }
    }

    func approveActivation(of peer: Peer, _ candidacy: Candidacy) async throws {
        let program = candidacy.executable.map { "program \($0.quoted)" } ?? "a script app"
        let help = candidacy.helper.map { " with the help of \($0)" } ?? ""
        try await approve(candidacy.question ?? "Activate \(requester) (\(program)) for \(candidacy.user)\(help)?")
        try await broker.request(
            GrantActivation(
                bundleID: peer.endpoint.bundleID, publicKey: peer.publicKey, user: candidacy.user,
                question: candidacy.question))
    }

    func approveDropIn(_ bundleID: String, for caller: String) async throws {
        let approval = try await broker.request(FetchApproval(address: bundleID))
        if let question = approval.question { try await approve("\(question)\n  Wanted now by: \(requester).") }
        try await broker.request(GrantApproval(approval, requester: caller))
    }

    /// The person says yes with the password, by choosing the first one, or where there is none, in so many words.
    func approve(_ question: String, withPasswordFrom audience: Question.Audience = .anyone) async throws {
        let (keyring, offer) = try await fetch()
        let opening = question + (question.contains("\n") ? "\n" : " ")
        // A keyring stays bare for a while after policy has come to require a password.
        if offer.rules == nil || keyring?.unprotectedKey != nil {
            let message = question.contains("\n") ? opening + "Do you approve?" : question
            _ = try await conversation.ask(Prompt(kind: .confirmation, message: message), of: .trusted(proven: nil))
        }
        guard keyring != nil else {
            try await createKeyring(
                offer, asking: opening + "To approve, choose the AppKinetics password for all your apps:",
                of: .trusted(proven: nil))
            return
        }
        try await authenticate(opening + "To approve, enter the AppKinetics password:", of: audience)
    }

    func reauthenticate(because message: String?, gracePeriod: Double?) async throws {
        let offer = try await fetchWithPassword().offer
        guard try await recentKey(offer, gracePeriod: gracePeriod) == nil else { return }
        let reason = message.map { " (\($0.quoted))" } ?? ""
        try await authenticate("\(requester) asks for the AppKinetics password\(reason):")
    }

    func changePassword() async throws {
        let (keyring, offer) = try await fetchWithPassword()
        let opening = try await open(
            keyring, offer,
            asking: "To change the AppKinetics password of all apps, enter the present one (asked by \(requester)):")
        try await setPassword(
            of: keyring, key: opening.key, offer, asking: "Choose the new AppKinetics password:",
            of: .trusted(proven: opening.answerer))
        try await unlockHome(with: opening.key)
    }

    /// With `asOffer` the earlier code goes on working, since the user does not have the new one yet.
    func createRecoveryCode(gracePeriod: Double?, asOffer: Bool) async throws -> DelegateProtocol.Outcome {
        let recent = try await recentKey(
            fetchWithPassword().offer, gracePeriod: gracePeriod.map { min($0, Self.longestRecoveryGrace) })
        let key =
            if let recent { recent } else {
                try await authenticate("To make a recovery code, enter the AppKinetics password:")
            }
        let code = TypedCode(groups: Self.recoveryCodeGroups)
        var keyring = try await fetchWithPassword().keyring
        if asOffer {
            try await store(replacing: keyring) { try $0.offering(code, for: key) }
            keyring = try await fetchWithPassword().keyring
            // A broker of release 0.1.0 drops offers from the keyring.
            if let offer = keyring.latestOffer {
                return DelegateProtocol.Outcome(recoveryCode: code.formatted, offer: offer)
            }
        }
        try await store(replacing: keyring) { try $0.recoverable(key, by: code) }
        return DelegateProtocol.Outcome(recoveryCode: code.formatted)
    }

    func confirmRecoveryCode(_ offer: Data) async throws {
        let keyring = try await fetchWithPassword().keyring
        guard let confirmed = keyring.confirming(offer) else {
            throw AppKineticsError(
                .invalidRecoveryCode,
                "The keyring was replaced, or another recovery code was made, in the meantime. This code does not work."
            )
        }
        try await store(replacing: keyring) { _ in confirmed }
    }

    /// The code is too long to guess, so it works however many passwords have been wrong.
    func recover(with typed: String) async throws {
        let (keyring, offer) = try await fetch()
        guard let keyring, !keyring.recoverySlots.isEmpty else {
            throw AppKineticsError(
                .invalidRecoveryCode,
                "No recovery code has been made. Without it or the password, the data cannot be opened.\nStart afresh with: appkinetics reset"
            )
        }
        guard let code = TypedCode(typed, groups: Self.recoveryCodeGroups),
            let key = try await Workers.run({ _ in try keyring.open(with: code) })
        else {
            throw AppKineticsError(
                .invalidRecoveryCode,
                "The recovery code is wrong. It has five groups of five characters, and only the latest one works.")
        }
        try await setPassword(of: keyring, key: key, offer, asking: "Choose the new AppKinetics password:")
        try await unlockHome(with: key)
    }

    // MARK: Steps

    private func createKeyring(_ offer: KeyringOffer, asking question: String, of audience: Question.Audience)
        async throws
    {
        let key = GroupKey()
        try await setPassword(of: Keyring(), key: key, offer, asking: question, of: audience)
        try await unlockHome(with: key)
    }

    /// Has the password typed, where there is one, and unlocks. A password that policy no longer accepts is replaced first.
    @discardableResult
    private func authenticate(_ question: String, of audience: Question.Audience = .anyone) async throws -> GroupKey {
        let (found, offer) = try await fetch()
        guard let keyring = found else { throw Self.noKeyring }
        let opening = try await open(keyring, offer, asking: question, of: audience)
        if !Self.fits(opening.password, offer.rules) {
            try await setPassword(
                of: keyring, key: opening.key, offer, asking: "Policy requires a new AppKinetics password. Choose one:",
                of: .trusted(proven: opening.answerer))
        }
        try await unlockHome(with: opening.key)
        return opening.key
    }

    private static func fits(_ password: String?, _ rules: PasswordRules?) -> Bool {
        guard let rules else { return password == nil }
        guard let password else { return false }
        return rules.complaint(about: password) == nil
    }

    private func unlockHome(with key: GroupKey) async throws {
        try await holder.unlock(with: key, for: requester)
        await conversation.noteUnlock()
    }

    private func open(
        _ keyring: Keyring, _ offer: KeyringOffer, asking question: String, of audience: Question.Audience = .anyone
    ) async throws -> Opening {
        if let key = keyring.unprotectedKey { return Opening(key: key) }
        if let lockout = offer.lockout { throw lockout.asAppKineticsError }
        let wrong = AppKineticsError(
            .wrongPassword, "The password is wrong. Try again, or if it is forgotten: appkinetics recover")
        return try await ask(Prompt(kind: .password, message: question), of: audience) { response in
            let key: GroupKey?
            do {
                key = try await attempt(response, on: keyring)
            } catch let error as AppKineticsError where error.code == .locked {
                return .refused(try await explained(outOfTries: error))
            }
            guard let key else {
                if let lockout = try await fetch().offer.lockout { throw lockout.asAppKineticsError }
                return .retry(problem: "That password is wrong.", orFail: wrong)
            }
            try await checkPasswordIsStill(thatOf: keyring)
            return .accepted(Opening(key: key, password: response.text, answerer: response.waiter?.ticket))
        }
    }

    /// Nil where the password is wrong. It throws `locked` where the app that supplied it has no tries left.
    private func attempt(_ response: PromptQueue.Response, on keyring: Keyring) async throws -> GroupKey? {
        try await attempts.pass {
            // The present password must not count as wrong against an earlier keyring.
            try await checkPasswordIsStill(thatOf: keyring)
            // A task of its own, because an attempt that has been counted is seen through even if the waiter leaves.
            return try await Task(executorPreference: broker.loop) {
                try await broker.request(BeginAttempt(offeredBy: response.waiter?.answeringApp))
                let key = try await Workers.run { _ in try keyring.password?.open(with: response.text) }
                try await broker.request(FinishAttempt(wasRight: key != nil, requester: requester))
                return key
            }.value
        }
    }

    /// While a prompt stands open, the password may be changed, or another home put in this one's place.
    private func checkPasswordIsStill(thatOf keyring: Keyring) async throws {
        guard try await fetch().keyring?.password == keyring.password else { throw Keyring.changedMeanwhile }
    }

    /// The broker's advice is `appkinetics unlock`, which asks for nothing while the home is unlocked.
    private func explained(outOfTries error: AppKineticsError) async throws -> AppKineticsError {
        guard try await holder.approvedKey(for: nil) != nil else { return error }
        let cause = error.message.prefix { $0 != "\n" }
        return AppKineticsError(error.code, "\(cause)\nType the password with: appkinetics lock; appkinetics unlock")
    }

    /// Under a no-password policy it asks nothing, and stores the key bare.
    private func setPassword(
        of keyring: Keyring, key: GroupKey, _ offer: KeyringOffer, asking question: String,
        of audience: Question.Audience = .trusted(proven: nil)
    ) async throws {
        guard let rules = offer.rules else {
            try await store(replacing: keyring) { try $0.protecting(key, password: nil) }
            return
        }
        let advice = keyring.password == nil ? "" : "\nSet one that does with: appkinetics passwd"
        let password: String = try await ask(Prompt(kind: .newPassword, message: question), of: audience) { response in
            guard let complaint = rules.complaint(about: response.text) else { return .accepted(response.text) }
            return .retry(problem: complaint, orFail: AppKineticsError(.passwordRejected, complaint + advice))
        }
        try await store(replacing: keyring) { try $0.protecting(key, password: password) }
    }

    /// Asks until `judge` accepts an answer. When the person has had their tries, the dialogue fails for all who wait.
    /// When an app has, only its own wait ends.
    private func ask<Accepted>(
        _ question: Prompt, of audience: Question.Audience,
        judge: (PromptQueue.Response) async throws -> Verdict<Accepted>
    ) async throws -> Accepted {
        var prompt = question
        var tries: [Waiter.Ticket?: Int] = [:]
        while true {
            let response = try await conversation.ask(prompt, of: audience)
            let ticket = response.waiter?.ticket
            tries[ticket, default: 0] += 1
            let failure: AppKineticsError
            switch try await judge(response) {
            case .accepted(let accepted): return accepted
            case .refused(let error): failure = error
            case .retry(let problem, let error):
                // An askpass program may give the same answer every time.
                if response.waiter?.means != .askpass, tries[ticket, default: 0] < Self.triesAtOneSitting {
                    prompt.problem = problem
                    continue
                }
                failure = error
            }
            guard let waiter = response.waiter, waiter.answeringApp != nil else { throw failure }
            await conversation.dismiss(waiter, because: failure)
            prompt = question
        }
    }

    private func store(replacing base: Keyring, _ change: @escaping @Sendable (Keyring) throws -> Keyring) async throws
    {
        let request = try await StoreKeyring(
            keyring: Data(Workers.run { _ in try change(base).stored() }),
            base: base.generation == 0 ? nil : Data(base.stored()))
        let onWait: (String) -> Void = { Log.note($0) }
        try await HomeLock.whenFree(home, on: broker.loop, onWait: onWait) {
            // A petitioner that has left, as on Ctrl-C, wants no change.
            try Task.checkCancellation()
            try await broker.request(request)
        }
    }

    private func recentKey(_ offer: KeyringOffer, gracePeriod: Double?) async throws -> GroupKey? {
        guard let gracePeriod, let elapsed = offer.secondsSincePassword, elapsed < gracePeriod else { return nil }
        return try await holder.approvedKey(for: nil)
    }

    private func fetch() async throws -> (keyring: Keyring?, offer: KeyringOffer) {
        let offer = try await broker.request(FetchKeyring())
        return (try offer.keyring.map { try Keyring(stored: Array($0), source: "The keyring") }, offer)
    }

    private func fetchWithPassword() async throws -> (keyring: Keyring, offer: KeyringOffer) {
        let (keyring, offer) = try await fetch()
        guard offer.rules != nil else {
            throw AppKineticsError(
                .notAllowed,
                "Policy requires no password, so there is none.\nRequire one with: appkinetics policy set requirePassword true"
            )
        }
        guard let keyring else { throw Self.noKeyring }
        return (keyring, offer)
    }

    private static let noKeyring: AppKineticsError = AppKineticsError(
        .notActivated, "There is no password yet. The first activation sets it.")
}
