import FoundationEssentials
import KineticsContainer
import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// What a delegate asks the person, and does with the keyring, for each kind of petition. One runs at a time.
struct Dialogues: Sendable {
    private static let triesAtOneSitting: Int = 3
    private static let recoveryCodeGroups: Int = 5
    /// Long enough to take up the offer of a recovery code after choosing the first password.
    private static let longestRecoveryGrace: Double = 60

    let session: Session
    let desk: PromptDesk
    let holder: GroupKeyHolder
    /// Who it is for, as prompts and the audit log name them.
    let requester: String

    /// Opens or makes the keyring, and brings it into line with policy.
    func unlock(mayCreate: Bool) async throws {
        let (keyring, offer) = try await fetch()
        guard let keyring else {
            guard mayCreate else { throw Self.noKeyring }
            let key = GroupKey()
            try await setPassword(
                of: Keyring(), key: key, offer,
                asking: "Choose the AppKinetics password for \(requester) and all your other apps:", of: .anyone)
            return try await holder.unlock(with: key, for: requester)
        }
        guard let key = try await holder.approvedKey(for: nil) else {
            _ = try await authenticate("AppKinetics password for \(requester):")
            return
        }
        if offer.rules == nil, keyring.password != nil {
            try await setPassword(of: keyring, key: key, offer, asking: "")
        }
    }

    func approveActivation(of peer: Peer, _ candidacy: Candidacy) async throws {
        let program = candidacy.executable.map { "program \($0.quoted)" } ?? "a script app"
        let request =
            "Activate \(requester) (\(program)) for \(candidacy.user)\(candidacy.helper.map { " with the help of \($0)" } ?? "")?"
        do {
            if try await fetch().offer.rules == nil {
                _ = try await desk.ask(Prompt(kind: .confirmation, message: request), of: .trusted(nil))
            }
            try await authenticate("\(request) To approve, enter the AppKinetics password:")
        } catch let error as AppKineticsError where error.code == .promptCancelled {
            throw AppKineticsError(.activationRefused, "The activation of \(requester) was refused at the prompt.")
        }
        try await session.request(
            GrantActivation(bundleID: peer.endpoint.bundleID, publicKey: peer.publicKey, user: candidacy.user))
    }

    func reauthenticate(because message: String?, gracePeriod: Double?) async throws {
        let offer = try await fetchWithPassword().offer
        guard try await recentKey(offer, gracePeriod: gracePeriod) == nil else { return }
        try await authenticate(
            "\(requester) asks for the AppKinetics password\(message.map { " (\($0.quoted))" } ?? ""):")
    }

    func changePassword() async throws {
        let (keyring, offer) = try await fetchWithPassword()
        let (key, _, answerer) = try await verify(
            keyring, offer,
            asking: "To change the AppKinetics password of all apps, enter the present one (asked by \(requester)):")
        try await setPassword(
            of: keyring, key: key, offer, asking: "Choose the new AppKinetics password:", of: .trusted(answerer))
        try await holder.unlock(with: key, for: requester)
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
        try await holder.unlock(with: key, for: requester)
    }

    // MARK: Steps

    /// Has the password typed, where there is one, and unlocks. A password that policy no longer accepts is replaced first.
    @discardableResult
    private func authenticate(_ question: String) async throws -> GroupKey {
        let (found, offer) = try await fetch()
        guard let keyring = found else { throw Self.noKeyring }
        let (key, password, answerer) = try await verify(keyring, offer, asking: question)
        let fitsPolicy =
            offer.rules.map { rules in password.map { rules.complaint(about: $0) == nil } ?? false }
            ?? (password == nil)
        if !fitsPolicy {
            try await setPassword(
                of: keyring, key: key, offer, asking: "Policy requires a new AppKinetics password. Choose one:",
                of: .trusted(answerer))
        }
        try await holder.unlock(with: key, for: requester)
        return key
    }

    private func verify(_ keyring: Keyring, _ offer: KeyringOffer, asking question: String) async throws -> (
        key: GroupKey, password: String?, answerer: PromptDesk.Ticket?
    ) {
        if let key = keyring.unprotectedKey { return (key, nil, nil) }
        if let lockout = offer.lockout { throw lockout.asOurs }
        var prompt = Prompt(kind: .password, message: question)
        for tries in 1... {
            let response = try await desk.ask(prompt, of: .anyone)
            // A task of its own: once counted, an attempt is seen through even if the petitioner leaves.
            let key = try await Task(executorPreference: session.loop) {
                try await session.request(BeginAttempt())
                let key = try await Workers.run { _ in try keyring.password?.open(with: response.text) }
                try await session.request(FinishAttempt(wasRight: key != nil, requester: requester))
                return key
            }.value
            if let key {
                // The prompt may have stood open while another home was put in this one's place.
                guard try await fetch().keyring == keyring else { throw Keyring.changedMeanwhile }
                return (key, response.text, response.answerer)
            }
            if let lockout = try await fetch().offer.lockout { throw lockout.asOurs }
            guard response.canRetry, tries < Self.triesAtOneSitting else { break }
            prompt.problem = "That password is wrong."
        }
        throw AppKineticsError(
            .wrongPassword, "The password is wrong. Try again, or if it is forgotten: appkinetics recover")
    }

    /// Under a no-password policy it asks nothing, and stores the key bare.
    private func setPassword(
        of keyring: Keyring, key: GroupKey, _ offer: KeyringOffer, asking question: String,
        of audience: PromptDesk.Audience = .trusted(nil)
    ) async throws {
        guard let rules = offer.rules else {
            return try await store(replacing: keyring) { try $0.protecting(key, password: nil) }
        }
        var prompt = Prompt(kind: .newPassword, message: question)
        for tries in 1... {
            let response = try await desk.ask(prompt, of: audience)
            guard let complaint = rules.complaint(about: response.text) else {
                return try await store(replacing: keyring) { try $0.protecting(key, password: response.text) }
            }
            guard response.canRetry, tries < Self.triesAtOneSitting else {
                throw AppKineticsError(
                    .passwordRejected,
                    complaint + (keyring.password == nil ? "" : "\nSet one that does with: appkinetics passwd"))
            }
            prompt.problem = complaint
        }
    }

    private func store(replacing base: Keyring, _ change: @escaping @Sendable (Keyring) throws -> Keyring) async throws
    {
        let request = try await StoreKeyring(
            keyring: Data(Workers.run { _ in try change(base).stored() }),
            base: base.generation == 0 ? nil : Data(base.stored()))
        let onWait: (String) -> Void = { Log.note($0) }
        try await HomeLock.whenFree(session.home, on: session.loop, onWait: onWait) {
            // A petitioner that has left, as on Ctrl-C, wants no change.
            try Task.checkCancellation()
            try await session.request(request)
        }
    }

    private func recentKey(_ offer: KeyringOffer, gracePeriod: Double?) async throws -> GroupKey? {
        guard let gracePeriod, let elapsed = offer.secondsSincePassword, elapsed < gracePeriod else { return nil }
        return try await holder.approvedKey(for: nil)
    }

    private func fetch() async throws -> (keyring: Keyring?, offer: KeyringOffer) {
        let offer = try await session.request(FetchKeyring())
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
