import FoundationEssentials
import Glibc
import KineticsCrypto
import KineticsModel
import KineticsSystem

/// An app's folder and the keys in it.
package struct Container: Sendable {
    /// The keys that can be read while the container is locked.
    package struct Identity: Record {
        package static let magic: String = "AKID"

        let privateKey: Data
        package let brokerKey: Data

        package var isInRange: Bool { privateKey.count == Secret.keySize }
        package var keyPair: KeyPair { get throws { try KeyPair(privateKey: Secret(privateKey)) } }
    }

    private struct KeySlot: Record {
        static let magic: String = "AKKY"

        let wrapped: Data
    }

    package let bundleID: String
    package let folder: String
    /// False where a sandboxed app can write the folder, and so could aim a link at another's keys or the user's files.
    package let followsLinks: Bool

    package init(bundleID: String, in home: Home, followingLinks: Bool = true) {
        followsLinks = followingLinks
        self.bundleID = bundleID
        folder = home.container(of: bundleID)
    }

    private var identityPath: String { folder + "/identity" }
    private var keyPath: String { folder + "/key" }
    private var backgroundPath: String { folder + "/background" }

    /// Whether there is a key here, and so perhaps data that only the present keyring can open.
    package var exists: Bool { get throws { try Files.isPresent(keyPath) } }
    var hasSoundKey: Bool { get throws { try KeySlot.isSound(keyPath, followingLinks: followsLinks) } }
    package var hasIdentity: Bool { get throws { try Files.isPresent(identityPath) } }

    /// The symbolic links in the container's own folder. The user may put links there, but those of a confined app are
    /// not trusted.
    package func links() throws -> [String] {
        let paths = try ignoring(ENOENT) { try Files.list(folder) }?.map { "\(folder)/\($0)" } ?? []
        return try paths.filter { try Files.status($0, followLinks: false)?.isLink == true }
    }

    static func isKeyFile(_ path: String) throws -> Bool {
        try KeySlot.isSound(path) || Identity.isSound(path)
    }

    package func identity() throws -> Identity {
        guard let identity = try Identity.read(from: identityPath, followingLinks: followsLinks) else {
            try Files.checkIsNoBrokenLink(folder)
            throw missing
        }
        return identity
    }

    package func open(with unlockSecret: Secret) throws -> ContainerKey {
        guard let slot = try KeySlot.read(from: keyPath, followingLinks: followsLinks) else { throw missing }
        guard let key = try unlockSecret.unwrap(slot.wrapped, bound: Array(bundleID.utf8)) else {
            throw AppKineticsError(
                .damaged,
                "The container \(folder.quoted) belongs to another app or keyring. Restore the keyring that it was made with, or move it aside and activate \(bundleID) again."
            )
        }
        return ContainerKey(secret: key)
    }

    /// Nil where there is no second slot, or it was made under an earlier key.
    package func open(withBackgroundKey key: Secret) throws -> ContainerKey? {
        try (try? KeySlot.read(from: backgroundPath, followingLinks: followsLinks)).flatMap {
            try key.unwrap($0.wrapped, bound: Array(bundleID.utf8))
        }.map(ContainerKey.init)
    }

    package func addBackgroundSlot(for containerKey: ContainerKey, under key: Secret) throws {
        guard try open(withBackgroundKey: key) == nil else { return }
        let slot = try KeySlot(wrapped: Data(key.wrap(containerKey.secret, bound: Array(bundleID.utf8))))
        try Files.replace(Path.name(of: backgroundPath), in: Files.openFolder(folder), with: slot.stored())
    }

    /// The key to activate with: that of a container which is there, or else a new one.
    package func prospectiveIdentity() throws -> KeyPair { try readableIdentity()?.keyPair ?? KeyPair() }

    /// Opens the container's folder, making it if need be. Keys that are written through the descriptor cannot outlive
    /// a reset or wipe that comes later, as those take the folder away.
    package func openFolder() throws -> Descriptor {
        try Files.makePrivateFolder(folder)
        return try Files.openFolder(folder)
    }

    /// Undoes `openFolder`, if nothing has been put there.
    package func removeFolderIfEmpty() { _ = try? rmdir(folder.cString()) }

    /// Makes the container, or adopts the one that is there. When it returns, both keys are on disk.
    package func establish(
        in opened: Descriptor? = nil, with unlockSecret: Secret, identity proposed: KeyPair? = nil, brokerKey: Data
    ) throws -> (identity: KeyPair, key: ContainerKey) {
        let place = try opened ?? openFolder()
        return try place.locked(exclusively: true) {
            try Files.removeTemporaries(in: place)
            if try KeySlot.read(from: keyPath, followingLinks: followsLinks) == nil {
                guard try Files.status(ContainerFolder.rootName, in: place, followLinks: false) == nil else {
                    throw AppKineticsError(
                        .damaged,
                        "The container \(folder.quoted) has files but no key. Restore its key from a backup, or move it aside."
                    )
                }
                let slot = try KeySlot(wrapped: Data(unlockSecret.wrap(.random(), bound: Array(bundleID.utf8))))
                try Files.replace(Path.name(of: keyPath), in: place, with: slot.stored())
            }
            let key = try open(with: unlockSecret)
            let identity = Identity(
                privateKey: try readableIdentity()?.privateKey ?? Data((proposed?.privateKey ?? .random()).bytes),
                brokerKey: brokerKey)
            try Files.replace(Path.name(of: identityPath), in: place, with: identity.stored())
            try Files.syncFolder(Path.parent(of: folder))
            return (try identity.keyPair, key)
        }
    }

    /// A damaged identity protects no data, so activation replaces it.
    private func readableIdentity() throws -> Identity? {
        do {
            return try Identity.read(from: identityPath, followingLinks: followsLinks)
        } catch let error as AppKineticsError where error.code == .damaged {
            return nil
        }
    }

    private var missing: AppKineticsError {
        AppKineticsError(
            .notActivated,
            "The container \(folder.quoted) has lost its keys. Restore it from a backup, or activate \(bundleID) again.\nSee which will work with: appkinetics doctor"
        )
    }
}

/// The key of an open container.
package struct ContainerKey: Sendable {
    let secret: Secret

    package init(secret: Secret) { self.secret = secret }

    /// It is derived from the container's key, so an app that proves it in a handshake shows that its container is
    /// open.
    package var channelKey: KeyPair { get throws { try KeyPair(privateKey: secret.derive("AppKinetics channel key")) } }
}
