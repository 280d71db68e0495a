import AppKinetics
import KineticsContainer
import KineticsProtocol
import KineticsSystem
import XCTest

final class FailingCallTests: FailingCallTestCase {
    private let note: Data = Data("kept".utf8)

    func testFirstActivationLeavesAnAppThatWorksOrAnUnspentKey() async throws {
        // The keyring is made and stored all the same, but without scrypt.
        try world.cli("policy", "set", "requirePassword", "false")
        func requireStoredKeysOpen(_ files: SecureFiles) throws {
            let key = try XCTUnwrap(Keyring.read(from: keyringPaths[0])?.unprotectedKey)
            _ = try Container(bundleID: consumer, in: world.home).open(with: key.unlockSecret(for: consumer))
        }
        try await failEveryCall(of: [.command: 60, .broker: 70, .agent: 10]) { _ in
            try await Files.remove(ask(ResetHome()))
            let proof = try await proof(for: consumer)
            return Trial(words: ["activate", "--as", consumer, "--user", World.user], input: proof.accessKey ?? "") {
                [self] _ in
                guard try await isActivated(consumer) else { return false }
                try await withFiles(of: consumer, requireStoredKeysOpen)
                return true
            } repetition: { [self] in
                try await withFiles(of: consumer, activatingWith: proof, requireStoredKeysOpen)
            }
        }
    }

    func testEasyActivationKeepsTheDataOfTheContainerThatItAdopts() async throws {
        try await addProviderWithNote()
        try await failEveryCall(of: [.command: 60]) { _ in
            try await ask(RemoveApp(bundleID: provider, wipe: false))
            try await ask(RegisterApp(bundleID: provider))
            return Trial(words: ["activate", "--as", provider, "--easy"]) { [self] _ in
                guard try await isActivated(provider) else { return false }
                try await withFiles(of: provider, requireNote)
                return true
            } repetition: { [self] in
                try await withFiles(of: provider, activatingWith: ActivationProof(isEasy: true), requireNote)
            }
        }
    }

    func testPasswordChangeLeavesTheOldPasswordOrTheNew() async throws {
        try await addProviderWithNote()
        let next = "the next password"
        let person = Person(home: world.home, prompter: WaitingPrompter { _ in nil })
        try await failEveryCall(of: [.command: 40, .broker: 70, .agent: 15]) { party in
            let old = try storeCheapKeyring()
            // To spare scrypt, a change that has already overcome its failure is cancelled at the next prompt.
            let askpass = try world.script(
                "askpass",
                """
                \(failer(of: party).hasStruck) && exit 1
                case $1 in Choose*) echo \(next.shellWord) ;; *) echo \(World.password.shellWord) ;; esac
                """)
            return Trial(words: ["passwd"], variables: ["APPKINETICS_ASKPASS": askpass]) { [self] ending in
                // This waits its turn behind a change that the agent is still busy with.
                try await eventually("the agent is free") { (try? await person.unlock()) != nil }
                let copies = try keyringPaths.compactMap(Keyring.read)
                guard let new = copies.first, new != old else {
                    try require(copies == [old, old], "the keyring is neither the old nor the new")
                    return false
                }
                try require(copies.allSatisfy { $0 == new }, "a copy still opens with the old password")
                try require(
                    ending.code == 0 || ending.errors.contains("may be in force")
                        || ending.errors.contains("standard output"),
                    "the error hides the change")
                // Only the command reads the password in the clear. Elsewhere a seal or a hash covers it.
                if party == .command {
                    try require(new.underQuickScrypt.password?.open(with: next) != nil, "the password is garbled")
                }
                return true
            } repetition: { [self] in
                // The next trial repeats the change, to spare scrypt. The old password must still be accepted.
                try await ask(LockHome())
                try await withFiles(of: provider, requireNote)
            }
        }
        try world.cli("lock")
        let variables: [String: String?] = ["APPKINETICS_ASKPASS": try world.askpass(answering: [next])]
        XCTAssertEqual(try world.cli("files", "--as", provider, "get", "note", variables: variables).output, "kept")
    }

    func testSaveLeavesTheOldFileOrTheNew() async throws {
        let new = Data(randomBytes(150_000))
        let source = try world.write("source", new)
        let files = try await world.open(consumer).files
        try await failEveryCall(of: [.command: 60, .broker: 20, .agent: 4]) { _ in
            try await files.write(note, to: "note")
            return Trial(words: ["files", "--as", consumer, "put", source, "note"]) { [self] _ in
                let found = try await files.read("note")
                try require(found == note || found == new, "the file is neither the old nor the new")
                return found == new
            } repetition: { [self] in
                try await files.importFile(source, to: "note")
                try require(await files.read("note") == new, "the repetition did nothing")
            }
        }
    }

    func testWipeLeavesAllTheDataOrNoKeyAndSparesOtherApps() async throws {
        try await withFiles(of: consumer) { try await $0.write(note, to: "note") }
        let folder = world.home.container(of: provider)
        try await failEveryCall(of: [.command: 20, .broker: 50]) { _ in
            try await addProviderWithNote()
            return Trial(words: ["app", "wipe", provider, "--yes"]) { [self] _ in
                if try await isActivated(provider) {
                    try await withFiles(of: provider, requireNote)
                    return false
                }
                try require(!Files.isPresent(folder + "/key"), "the key outlived the activation")
                return try !Files.isPresent(folder)
            } repetition: { [self] in
                try await ask(ActOnApp(bundleID: provider, action: .wipe))
                let isActive = try await isActivated(provider)
                try require(!isActive && !Files.isPresent(folder), "the repetition did nothing")
            }
        }
        try world.restartBroker()
        XCTAssertEqual(try world.cli("app", "show", provider, "--json").json["activated"], false)
        try await withFiles(of: consumer, requireNote)
    }

    private func addProviderWithNote() async throws {
        try await ask(RegisterApp(bundleID: provider))
        try await withFiles(of: provider, activatingWith: proof(for: provider)) { try await $0.write(note, to: "note") }
    }

    private func requireNote(in files: SecureFiles) async throws {
        try require(await files.read("note") == note, "the note has changed")
    }
}
