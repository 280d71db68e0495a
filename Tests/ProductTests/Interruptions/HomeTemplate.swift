import Foundation
import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsSystem
import XCTest

/// Homes that are made once and copied for each trial: one with apps and data, and the same after a reset.
struct HomeTemplate {
    enum Start: String { case full, empty }

    static let newPassword: String = "the next password"
    static let pending: String = "com.example.pending"
    static let shut: String = "com.example.shut"

    let folder: String
    let groupKey: Secret = .random()
    let recoveryCode: TypedCode = TypedCode(groups: 5)
    private let quickScrypt: [String: String?]
    private(set) var keyring: Keyring = Keyring()
    private(set) var accessKey: String = ""
    private(set) var unlockKey: String = ""
    private(set) var credentialID: String = ""

    init(in folder: String, using world: World) throws {
        self.folder = folder
        quickScrypt = try world.buildQuickScrypt(in: folder)
        keyring = try Keyring.cheap(groupKey, password: World.password, recoveryCode: recoveryCode)
        try world.store(keyring)
        try world.startBroker(development: false)
        try writeInputs(in: world)
        try addApps(to: world)
        try world.cli("backup", folder + "/backup")
        try world.stopBroker()
        try keep(world, as: .full)
        try world.startBroker(development: false)
        try Files.remove(XCTUnwrap(world.cli("reset", "--yes", "--json").json["setAside"]?.string))
        try world.stopBroker()
        try keep(world, as: .empty)
    }

    /// The world gets the home, the files in `in`, and an earlier backup and export in `out`.
    func install(_ start: Start, in world: World) throws {
        let copy = ["cp", "-a", "\(folder)/\(start)/.", "."]
        _ = try World.succeeded(world.start(copy).finish(), copy)
        world.brokerVariables = quickScrypt
        world.environment["XDG_DATA_HOME"] = world.folder + "/out"
        world.environment["APPKINETICS_ASKPASS"] = try world.script(
            "askpass",
            "case $1 in Choose*) echo \(Self.newPassword.shellWord) ;; *) echo \(World.password.shellWord) ;; esac")
    }

    private func keep(_ world: World, as start: Start) throws {
        try world.shell(
            """
            from=$PWD; cd \(folder.shellWord); mkdir -m 700 \(start) \(start)/{home,out}; cd \(start)
            cp -a "$from/home/data" home; cp -a "$from/in" in
            cp ../backup in; cp ../backup out/earlier.backup; echo earlier >out/export
            """)
    }

    private func writeInputs(in world: World) throws {
        try world.write("in/document", randomBytes(150_000))
        try world.write("in/policy.json", #"{"idleTimeout": 99, "maxWrongPasswords": 7}"#.utf8)
        for name in ["old", "new"] {
            let definition = #"{"service-id": "com.example.\#(name)", "version": "1", "methods": {"a": {}}}"#
            try world.write("in/\(name).json", definition.utf8)
            let settings = """
                <AppPolicyDefinition><pview><pe ref="\(name)"/></pview>
                <setting name="\(name)"><text><key>\(name)</key></text></setting></AppPolicyDefinition>
                """
            try world.write("in/\(name).xml", settings.utf8)
            try world.shell(
                """
                openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate -subj /CN=\(name)
                openssl pkcs12 -export -in certificate -inkey key -passout pass: -out in/\(name).p12
                """)
        }
    }

    private mutating func addApps(to world: World) throws {
        try world.addApp(consumer, "--scheme", "notes")
        let handler = #"cp "$APPKINETICS_INBOX"/* "$APPKINETICS_OUTBOX""#
        try world.shell(
            "cd /; appkinetics app register --bundle-id \(provider) --provides \(testService) -- sh -c \(handler.shellWord)"
        )
        try world.activate(provider)
        try world.addApp(Self.shut)
        for app in [consumer, provider] {
            for path in ["note", "folder/a", "folder/b"] {
                try world.cli("files", "--as", app, "put", "-", path, input: app + path)
            }
        }
        try world.cli("app", "register", "--bundle-id", Self.pending)
        try world.cli("app", "block", Self.shut)
        try world.cli("app", "lock", Self.shut)
        try world.cli("consent", "grant", consumer, "com.example.news", "--topic")
        try world.cli("service", "add", "in/old.json")
        try world.cli("app-policy", "define", provider, "in/old.xml")
        credentialID = try XCTUnwrap(world.cli("credential", "import", "in/old.p12", "--json").json[0]?["id"]?.string)
        accessKey = try world.accessKey(for: Self.pending)
        unlockKey = try world.cli("app", "unlock-key", Self.shut).output
    }
}
