import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Reads the one JSON file that describes an app. docs/reference/app-files.md describes each key.
package struct AppFile {
    package static let keys: [String] = [
        "$schema", "bundleID", "name", "version", "icon", "program", "handler", "worker", "provides", "definitions",
        "uses", "subscribes", "schemes", "sandbox", "idleExit",
    ]

    private static let commandKeys: [String] = ["program", "handler", "worker"]

    package private(set) var app: AppDescription
    /// The absolute paths of its definitions.
    package private(set) var definitionFiles: [String] = []
    private let fields: Fields
    private let folder: String

    /// Relative paths start at `folder`. It reads the disk, to find the program and to read the definitions.
    package static func read(_ bytes: [UInt8], source: String, in folder: String) throws -> AppFile {
        let document = try Document.json(bytes, source: source)
        guard document["service-id"] == nil else {
            throw AppKineticsError(
                .invalidArgument,
                "\(source) is a service definition. Name it under \"definitions\" in an app file, or use: appkinetics service add"
            )
        }
        return try Document.reading(source) { try AppFile(Fields(document, known: keys), in: folder) }
    }

    private init(_ fields: Fields, in folder: String) throws {
        self.fields = fields
        self.folder = folder
        let bundleID = try fields.requiredString("bundleID")
        try fields.checking("bundleID") { try Identifier.checkBundleID(bundleID) }
        app = AppDescription(bundleID: bundleID)
        app.name = try label("name")
        app.version = try version()
        app.icon = try text("icon").map { icon in try fields.checking("icon") { try Self.icon(icon, in: folder) } }
        app.topics = try names("subscribes", check: Identifier.checkTopic)
        app.uses = try names("uses", check: Identifier.checkServiceID)
        let schemes = try list("schemes")
        app.urlSchemes = try fields.checking("schemes") { try URLScheme.list(schemes) }
        app.sandbox = try sandbox()
        app.idleExitSeconds = try fields.count("idleExit")
        definitionFiles = try list("definitions").map { Path.absolute($0, from: folder) }
        app.definitions = try definitions()
        app.services = try services()
        app.unversioned = try ServiceRequirement.unversioned(among: list("provides"))
        try readCommand()
    }

    /// A file, or else a name in the icon theme, which has no slash and no picture's ending.
    package static func icon(_ text: String, in folder: String) throws -> String {
        let path = Path.absolute(text, from: folder)
        let isPath =
            text.contains("/")
            || [".png", ".svg", ".svgz", ".xpm", ".jpg"].contains(where: text.lowercased().hasSuffix)
        guard isPath else {
            try checkLabel(text)
            return text
        }
        guard try Files.status(path)?.isRegularFile == true else {
            throw AppKineticsError(.fileNotFound, "There is no icon \(path.quoted). Check its name.")
        }
        return path
    }

    /// A name or a version is shown in prompts and tables.
    package static func checkLabel(_ text: String) throws {
        guard text.utf8.count > Identifier.maximumLength || text.unicodeScalars.contains(where: \.isControl) else {
            return
        }
        throw AppKineticsError(
            .invalidArgument, "\(text.quoted) cannot be shown. Use one line of up to \(Identifier.maximumLength) bytes."
        )
    }

    // MARK: Plain fields

    private func text(_ key: String) throws -> String? {
        try fields.string(key).flatMap { $0.trimmed.isEmpty ? nil : $0.trimmed }
    }

    private func label(_ key: String) throws -> String? {
        let text = try text(key)
        try fields.checking(key) { try text.map(Self.checkLabel) }
        return text
    }

    /// A number with a fraction is refused, since 1.10 would be read as 1.1.
    private func version() throws -> String? {
        guard fields["version"]?.double == nil else {
            throw fields.problem("version", "must be text. Put it in double quotes, as in \"1.10\".")
        }
        return try fields["version"]?.integer.map(String.init) ?? label("version")
    }

    /// One text stands for a list of one.
    private func list(_ key: String, in object: Fields? = nil) throws -> [String] {
        let object = object ?? fields
        let texts = try object[key]?.string.map { [$0] } ?? object.strings(key) ?? []
        guard texts.count <= Limits.topicsPerApp else {
            throw object.problem(key, "has more than \(Limits.topicsPerApp) entries, which is the limit.")
        }
        return texts.map(\.trimmed).filter { !$0.isEmpty }.withoutRepeats()
    }

    private func names(_ key: String, check: (String) throws -> Void) throws -> [String] {
        let names = try list(key)
        try fields.checking(key) { try names.forEach(check) }
        return names
    }

    private func sandbox() throws -> Sandbox? {
        guard let value = fields["sandbox"], value != false else { return nil }
        guard value == true || value.dictionary != nil else {
            throw fields.problem("sandbox", "must be true, false or an object, but is \(value.typeName).")
        }
        let rules = try Fields(value == true ? [:] : value, at: "sandbox", known: ["allow"])
        let allowed = try list("allow", in: rules)
        return try rules.checking("allow") {
            Sandbox(allowing: try allowed.map { try Sandbox.Allowance($0, in: folder) })
        }
    }

    // MARK: Services

    private func definitions() throws -> [Value] {
        var room = Limits.documentBytes
        return try fields.checking("definitions") {
            try definitionFiles.map { path in
                let bytes = try Files.openRegularFile(path).readToEnd(limit: room)
                room -= bytes.count
                let document = try Document.json(bytes, source: path.quoted)
                return try Document.reading(path.quoted) { try ServiceDefinition(document).document }
            }
        }
    }

    /// The user's own definitions play no part, so that a file means the same in every home.
    private func services() throws -> [ServiceKey] {
        let known = DefinitionLibrary(added: app.definitions)
        let provided = try list("provides")
        return try fields.checking("provides") {
            try provided.map(ServiceRequirement.init).map { try $0.key(or: known.newestVersion(of: $0.id) ?? .initial) }
        }
    }

    // MARK: The command

    private mutating func readCommand() throws {
        let given = Self.commandKeys.filter { fields[$0] != nil }
        guard let key = given.first else { return }
        guard given.count == 1 else {
            throw fields.problem(given[1], "cannot be combined with \(key.quoted). An app has one of the three.")
        }
        let words = try fields[key]?.string.map { [$0] } ?? fields.strings(key) ?? []
        guard let name = words.first?.trimmed, !name.isEmpty else {
            throw fields.problem(key, "is empty. Name a program, or leave the key out.")
        }
        let path = try fields.checking(key) { try locate(name) }
        let rest = Array(words.dropFirst())
        let arguments = try fields.checking(key) {
            for word in rest { _ = try word.cString() }
            return try ProgramArguments(rest, of: path, in: folder)
        }
        guard key == "program" else {
            app.program = .script(handler: [path] + rest, folder: folder)
            app.isWorker = key == "worker"
            return
        }
        guard !rest.isEmpty || Interpreter(locatedAt: path) == nil else {
            throw fields.problem(key, "is an interpreter, so any script could pass for the app. Add the script to it.")
        }
        app.program = .executable(path: path)
        app.arguments = rest.isEmpty ? nil : arguments
    }

    /// A bare name is looked for beside the file, and then on `PATH`.
    private func locate(_ name: String) throws -> String {
        let beside = Path.absolute(name, from: folder)
        if Files.isExecutable(beside) { return beside }
        if try Files.status(beside)?.isRegularFile == true {
            throw AppKineticsError(
                .permissionDenied,
                "\(beside.quoted) cannot be run. Make it executable with: chmod +x \(beside.shellWord)")
        }
        if !name.contains("/"), let found = Path.program(named: name) { return found }
        let fix =
            name.contains(" ")
            ? "Write a command with arguments as an array, as in [\"python3\", \"app.py\"]."
            : "Check its name, or install it."
        throw AppKineticsError(
            .fileNotFound, "There is no program \((name.contains("/") ? beside : name).quoted). \(fix)")
    }
}
