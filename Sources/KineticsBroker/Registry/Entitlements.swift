import KineticsCatalog
import KineticsModel
import KineticsProtocol

/// The entitlements that have been granted.
///
/// They are stored as one CBOR array, and nearly every registration adds to it. So the encoded items are kept, and a
/// grant encodes only its own.
struct Entitlements {
    static let settingName: String = "entitlements"

    /// In the order of their granting.
    private(set) var all: [Entitlement] = []
    private(set) var revision: Int = 0
    private var versionsByID: [String: Set<Version>] = [:]
    private var encodedItems: [UInt8] = []

    init(_ entitlements: [Entitlement]) throws {
        for entitlement in entitlements { try grant(entitlement) }
    }

    func versions(of id: String) -> Set<Version> { versionsByID[id] ?? [] }

    func contains(_ entitlement: Entitlement) -> Bool { versions(of: entitlement.id).contains(entitlement.version) }

    mutating func grant(_ entitlement: Entitlement) throws {
        guard !contains(entitlement) else { return }
        encodedItems += try [UInt8](cbor: entitlement)
        all.append(entitlement)
        versionsByID[entitlement.id, default: []].insert(entitlement.version)
        revision ^= Revision.of(entitlement)
    }

    /// The setting as it is stored, with an entitlement that is about to be granted.
    func encoded(adding added: Entitlement? = nil) throws -> [UInt8] {
        let addedItems = try added.map { contains($0) ? [] : try [UInt8](cbor: $0) } ?? []
        // An array's head is that of the unsigned integer which counts its items, with major type 4 (RFC 8949, 3.1).
        var head = try CBORWriter.encode(.integer(Int64(all.count + (addedItems.isEmpty ? 0 : 1))))
        head[0] |= 4 << 5
        return head + encodedItems + addedItems
    }
}
