import AppKinetics
import KineticsCatalog
import KineticsProtocol
import KineticsSystem

/// One app that the broker has checked, and that has yet to be added.
struct Addition {
    let request: RegisterApp
    let preview: AppPreview
    let user: String

    /// Everything that can be wrong is found here, before anybody is asked.
    static func all(for invocation: Invocation) async throws -> [Addition] {
        let paths = withoutDefinitions(invocation.arguments.operands)
        let options = RegistrationOptions(invocation: invocation)
        guard !paths.isEmpty || invocation.arguments.has(Option.bundleID.name) else {
            throw UsageError("Give an app FILE, or --bundle-id ID.\nSee the options with: appkinetics app add --help")
        }
        guard paths.count <= 1 || !options.describeApp else {
            throw UsageError(
                "Options that describe an app need one FILE, and there are \(paths.count). Add each by itself.")
        }
        var requests = paths.isEmpty ? [try await options.request()] : []
        for path in paths { requests.append(try await request(for: path, with: options)) }
        try checkAddressesDiffer(among: requests)
        let period = try invocation.arguments.duration("--background")
        var additions: [Addition] = []
        for (index, var request) in requests.enumerated() {
            request.backgroundMinutes = period.map { $0 / .seconds(60) }
            request.dropIn = try await dropIn(keptBy: request, from: paths.dropFirst(index).first, invocation)
            additions.append(try await Addition(request, invocation))
        }
        return additions
    }

    init(_ request: RegisterApp, for wanted: String? = nil, _ invocation: Invocation) async throws {
        self.request = request
        preview = try await invocation.preview(request)
        let named = try wanted ?? invocation.arguments.value(Option.user.name).map(Identifier.normalized(user:))
        guard let user = preview.user ?? named ?? preview.usualUser else {
            throw UsageError("Your apps belong to several users. Say whose \(request.bundleID) is with --user EMAIL.")
        }
        guard named == nil || named == user else {
            throw AppKineticsError(
                .enterpriseUserNotMatch,
                "\(request.bundleID) is activated for \(user). Leave out --user, or first run: appkinetics app remove \(request.bundleID)"
            )
        }
        self.user = user
    }

    func carryOut(by invocation: Invocation) async throws -> AppSummary {
        let bundleID = request.bundleID
        var approved = request
        approved.approvedUser = user
        let app = try await invocation.register(approved)
        var authorizer = try invocation.authorizer(for: bundleID)
        authorizer.autonomy = .never
        // An app that has been wiped since it was checked stays so, as nobody was asked to approve it anew.
        if preview.user == nil, app.user == nil {
            let issued = try await invocation.ask(IssueAccessKey(bundleID: bundleID, user: user))
            authorizer.activation = .with(ActivationProof(user: user, accessKey: issued.key))
        }
        // An app has to be open once before it can open in the background.
        if preview.user == nil || (app.user != nil && request.backgroundMinutes ?? 0 > 0) {
            try await invocation.acting(through: authorizer) { _ in }
        }
        return try await invocation.app(bundleID)
    }

    /// A pattern such as `*.json` also matches the definitions that the app files name.
    private static func withoutDefinitions(_ paths: [String]) -> [String] {
        let others = paths.filter { path in
            // A pipe can be opened only once.
            guard (try? Files.status(path))?.isRegularFile == true else { return true }
            let bytes = try? Files.read(path, limit: Limits.documentBytes)
            return bytes.map(DocumentKind.init(of:)) != .definition
        }
        return others.isEmpty ? paths : others
    }

    private static func request(for path: String, with options: RegistrationOptions) async throws -> RegisterApp {
        let invocation = options.invocation
        guard path == "-" || Files.exists(path) else {
            throw AppKineticsError(
                .fileNotFound, "There is no app file \(path.quoted). To add an app without one, use: --bundle-id ID")
        }
        let bytes = try await invocation.readDocument(path)
        guard DocumentKind(of: bytes) == .manifest else {
            return try await options.request(file: invocation.appFile(from: bytes, at: path))
        }
        return try await options.request(manifest: invocation.manifest(from: bytes, at: path))
    }

    /// An installed app goes on following its file, unless this command describes it in some other way.
    private static func dropIn(keptBy request: RegisterApp, from path: String?, _ invocation: Invocation) async throws
        -> String?
    {
        guard let installed = try? await invocation.app(request.bundleID).registration.dropIn,
            !RegistrationOptions(invocation: invocation).describeApp
        else { return nil }
        guard let path else { return installed }
        return (try? Path.resolved(path)) == (try? Path.resolved(installed)) ? installed : nil
    }

    /// The broker checks each against the registered apps, but not against the others of this command.
    private static func checkAddressesDiffer(among requests: [RegisterApp]) throws {
        var taken: Set<String> = []
        for request in requests {
            let addresses = ([request.bundleID] + (request.urlSchemes ?? [])).filter { !URLScheme.isShared($0) }
            for address in Set(addresses.map { $0.lowercased() }).sorted() where !taken.insert(address).inserted {
                throw AppKineticsError(
                    .invalidArgument,
                    "Two of the files claim \(address.quoted), as a bundle ID or a URL scheme. Leave one of them out.")
            }
        }
    }
}
