import KineticsModel

/// What has been done to an app that restricts or admits it.
struct Standing: Codable, Equatable {
    struct Block: Codable, Equatable {
        /// The app's own name for it, or nil for the console's block.
        let id: String?
        let text: String
    }

    private static let mostBlocks: Int = 64

    var isLockedOut: Bool = false
    /// Set once the person has approved a drop-in app, whose first process then activates it without a key.
    var approvedUser: String?
    /// Read it through `AppRecord.consents`, since it may be of an earlier activation.
    var consents: Consents?
    /// Oldest first.
    private var blocks: [Block] = []

    var isBlocked: Bool { !blocks.isEmpty }

    /// With nil text the block is lifted.
    mutating func setBlock(_ id: String?, text: String?) throws {
        blocks.removeAll { $0.id == id }
        guard let text else { return }
        guard blocks.count < Self.mostBlocks || id == nil, text.utf8.count + (id?.utf8.count ?? 0) <= 4096 else {
            throw AppKineticsError(
                .limitExceeded,
                "An app can have \(Self.mostBlocks) blocks of 4 KiB each. Lift some, or shorten the text.")
        }
        blocks.append(Block(id: id, text: text))
    }

    func blockError(for bundleID: String) -> AppKineticsError? {
        blocks.last.map { block in
            let fix =
                block.id == nil
                ? "Lift the block with: appkinetics app unblock \(bundleID)"
                : "The app set this block itself, and only it can lift it."
            return AppKineticsError(.blocked, "\(bundleID) is blocked. \(block.text)".trimmed + "\n" + fix)
        }
    }
}
