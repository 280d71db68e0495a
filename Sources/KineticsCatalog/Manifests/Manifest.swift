import KineticsModel
import KineticsProtocol

/// Reads an Info.plist or an Android settings.json.
extension Manifest {
    private static let usedKeys: [String] = [
        "CFBundleIdentifier", "CFBundleDisplayName", "CFBundleName", "CFBundleURLTypes", "GDApplicationID",
        "GDApplicationVersion",
    ]

    /// The kind of file is told by its contents, not its name. `bundleID` is the value of `--bundle-id`.
    package init(_ bytes: [UInt8], source: String, bundleID given: String?, variables: [String: String]) throws {
        var variables = variables
        variables[BuildSettings.bundleIDVariable] = given ?? variables[BuildSettings.bundleIDVariable]
        self = try Document.reading(source) {
            let text = bytes.starts(with: "bplist".utf8) ? nil : try Document.text(bytes, source: source)
            // A property list that is meant for Xcode's preprocessor may start with a directive.
            let isPropertyList =
                text.map { $0.trimmed.hasPrefix("<") || ($0.trimmed.hasPrefix("#") && $0.contains("<plist")) } ?? true
            guard isPropertyList || ["{", "/"].contains(text?.trimmed.first) else {
                throw AppKineticsError(.invalidArgument, "It is neither an Info.plist nor a settings.json.")
            }
            let list = isPropertyList ? try PropertyList.read(text.map(Document.xml) ?? bytes) : nil
            var manifest = try Manifest(
                Fields(list?.value ?? Document.json(bytes, source: source)), settings: BuildSettings(variables),
                givenID: variables[BuildSettings.bundleIDVariable], isPropertyList: isPropertyList)
            manifest.warnings += (list?.repeatedKeys ?? []).filter { Self.isRead($0.name) }.map {
                "The key \($0.name.quoted) is at line \($0.firstLine) and again at line \($0.line), and only the last counts. Merge the two."
            }
            return manifest
        }
    }

    /// Whether the key's value makes any difference here. Real files often repeat other keys.
    private static func isRead(_ key: String) -> Bool {
        usedKeys.contains(key) || key == "CFBundleURLSchemes" || key.hasPrefix("GD")
    }

    private init(_ fields: Fields, settings: BuildSettings, givenID: String?, isPropertyList: Bool) throws {
        func expanded(_ key: String) throws -> String? {
            guard let text = try fields.string(key) else { return nil }
            let result = try fields.checking(key) { try settings.expand(text).trimmed }
            return result.isEmpty ? nil : result
        }
        // A key in the wrong case would otherwise be passed over, and a default used in its place.
        for key in fields.entries.keys.sorted() where !Self.usedKeys.contains(key) {
            if let meant = Self.usedKeys.first(where: { $0.lowercased() == key.lowercased() && fields[$0] == nil }) {
                throw fields.problem(key, "must be spelled \(meant.quoted).")
            }
        }

        let entitlementID = try expanded("GDApplicationID")
        if let entitlementID { try fields.checking("GDApplicationID") { try Entitlement.checkID(entitlementID) } }
        // Since Xcode 13 the build adds the identifiers, so a project's Info.plist may have none of these keys.
        guard entitlementID != nil || isPropertyList else {
            throw fields.problem("GDApplicationID", "is missing, so this does not look like an app's manifest.")
        }
        guard let bundleID = try expanded("CFBundleIdentifier") ?? givenID else {
            throw AppKineticsError(
                .invalidArgument,
                "It holds no bundle ID\(isPropertyList ? "" : " (on Android, the package name)"). Pass: --bundle-id ID")
        }
        try Identifier.checkBundleID(bundleID)
        let versionText = try expanded("GDApplicationVersion")
        let version = try fields.checking("GDApplicationVersion") {
            try versionText.map(Entitlement.version) ?? .initial
        }
        let entitlement = Entitlement(id: entitlementID ?? Entitlement.standard(for: bundleID).id, version: version)
        self.init(bundleID: bundleID, entitlement: entitlement)
        self.version = versionText

        if let givenID, givenID != bundleID,
            try fields.string("CFBundleIdentifier")?.contains(BuildSettings.bundleIDVariable) != true
        {
            warnings.append("The manifest gives the bundle ID \(bundleID), so \(givenID) is not used as one.")
        }
        if entitlementID == nil { warnings.append("GDApplicationID is missing, so \(entitlement.id) is used.") }
        if versionText == nil { warnings.append("GDApplicationVersion is missing, so \(version) is used.") }
        do {
            name = try expanded("CFBundleDisplayName") ?? expanded("CFBundleName")
        } catch {
            // The name is only shown, and nearly every real manifest leaves it to the build.
            warnings.append(
                "The bundle ID stands in for the display name, which cannot be expanded. \("\(error)".split(separator: "not valid: ", maxSplits: 1).last ?? "")"
            )
        }
        if let mode = fields["GDLibraryMode"], mode.string?.trimmed != "GDEnterprise" {
            warnings.append(
                "GDLibraryMode is \(mode), which makes no difference here. For a home without activation or a password, use: appkinetics run --dev"
            )
        }
        permissions = try Permission.list(in: fields, settings: settings)
        warnings += permissions.filter { $0.scheme != Permission.localScheme }.map(\.foreignWarning)
        bypassScreens = try fields.strings("GDBypassUnlockViewControllers")?.map(\.trimmed) ?? []
        bypassPolicySetting = try expanded("GDBypassUnlockPolicySetting")
        guard isPropertyList else { return }
        urlSchemes = try Self.schemes(in: fields, settings: settings)
        for ending in [".sc2", ".sc3"]
        where !urlSchemes.contains(where: { $0.lowercased() == bundleID.lowercased() + ending }) {
            warnings.append(
                "The URL scheme \(bundleID)\(ending) is missing. BlackBerry Dynamics needs it; AppKinetics for Linux does not."
            )
        }
    }

    private static func schemes(in fields: Fields, settings: BuildSettings) throws -> [String] {
        var schemes: [String] = []
        for type in try fields.objects("CFBundleURLTypes", known: nil) {
            for text in try type.strings("CFBundleURLSchemes") ?? [] {
                schemes += try type.checking("CFBundleURLSchemes") { try URLScheme.list([settings.expand(text)]) }
            }
        }
        return try URLScheme.list(schemes)
    }
}

extension Permission {
    fileprivate static func list(in manifest: Fields, settings: BuildSettings) throws -> [Permission] {
        try manifest.objects("GDPermissions", known: nil).flatMap { entry in
            let claims = try Fields(entry["Permission"] ?? .null, at: entry.path(to: "Permission"))
            func claim(_ key: String) throws -> String {
                try claims.checking(key) { try settings.expand(claims.string(key) ?? "").trimmed }
            }
            return try Kind.allCases.filter { claims[$0.rawValue] == "1" }.map { kind in
                var permission = try Permission(
                    kind: kind, bundleID: claim("nativeApplicationId"), entitlementID: claim("GDApplicationId"))
                permission.scheme = try entry.string("SignatureScheme")?.trimmed ?? ""
                permission.signature = try entry.string("Signature")?.filter { !$0.isWhitespace } ?? ""
                return permission
            }
        }
    }
}
