// swift-tools-version: 6.0
import PackageDescription

// Each module depends only on those before it. docs/internals/architecture.md says what each is for.
let modules: [Target] = [
    .target(name: "CLinux"),
    .target(name: "COpenSSLStartup", linkerSettings: [.linkedLibrary("crypto")]),
    .target(name: "CRapidJSON", publicHeadersPath: "."),
    .systemLibrary(name: "COpenSSL", providers: [.apt(["libssl-dev"])]),
    .systemLibrary(name: "CSQLite", providers: [.apt(["libsqlite3-dev"])]),
    .systemLibrary(name: "CExpat", providers: [.apt(["libexpat1-dev"])]),
    .systemLibrary(name: "CSeccomp", providers: [.apt(["libseccomp-dev"])]),
    .systemLibrary(name: "CUnistring", providers: [.apt(["libunistring-dev"])]),

    .target(name: "KineticsModel"),
    .target(name: "KineticsSystem", dependencies: ["CLinux", "CUnistring", "KineticsModel"]),
    .target(name: "KineticsCrypto", dependencies: ["COpenSSL", "COpenSSLStartup", "KineticsSystem"]),
    .target(name: "KineticsSQLite", dependencies: ["CSQLite", "KineticsSystem"]),
    .target(name: "KineticsProtocol", dependencies: ["CRapidJSON", "KineticsSystem"]),
    .target(name: "KineticsTransport", dependencies: ["KineticsProtocol"]),
    .target(name: "KineticsChannel", dependencies: ["KineticsCrypto", "KineticsProtocol"]),
    .target(name: "KineticsDefinitions", path: "ServiceDefinitions", resources: builtInDefinitions()),
    .target(
        name: "KineticsCatalog", dependencies: ["CExpat", "KineticsCrypto", "KineticsDefinitions", "KineticsProtocol"]),
    .target(name: "KineticsGenerator", dependencies: ["KineticsCatalog"]),
    .target(name: "KineticsSandbox", dependencies: ["CSeccomp", "KineticsCatalog"]),
    .target(name: "KineticsContainer", dependencies: ["KineticsCrypto", "KineticsProtocol", "KineticsSQLite"]),
    .target(name: "KineticsBroker", dependencies: ["KineticsCatalog", "KineticsContainer", "KineticsTransport"]),

    .target(
        name: "AppKinetics",
        dependencies: ["KineticsCatalog", "KineticsChannel", "KineticsContainer", "KineticsTransport"]),
    .target(name: "KineticsBridge", dependencies: ["AppKinetics"]),
    .target(name: "KineticsServices", dependencies: ["AppKinetics", "COpenSSL"]),
    .target(name: "CAppKinetics"),
    .target(name: "AppKineticsC", dependencies: ["CAppKinetics", "KineticsBridge"]),
    .target(name: "AppKineticsGD", dependencies: ["AppKinetics"]),
    .target(name: "AppKineticsTesting", dependencies: ["AppKinetics", "KineticsBroker"]),
    .executableTarget(name: "appkineticsd", dependencies: ["KineticsBroker"]),
    .executableTarget(
        name: "AppKineticsCLI",
        dependencies: ["KineticsBridge", "KineticsGenerator", "KineticsSandbox", "KineticsServices"]),
    .executableTarget(name: "appkinetics-generate", dependencies: ["KineticsGenerator"]),
    .plugin(name: "AppKineticsServices", capability: .buildTool(), dependencies: ["appkinetics-generate"]),
]

let examples: [Target] = [
    program("greetings-provider", in: "examples"),
    program("greetings-consumer", in: "examples"),
    program("editor", in: "examples"),
    program("edit-client", in: "examples"),
    program("authenticator", in: "examples"),
    portedProgram("gd-greetings-server", in: "examples"),
    portedProgram("gd-greetings-client", in: "examples"),
]

let tests: [Target] = [
    .testTarget(name: "UnitTests", dependencies: ["AppKineticsTesting", "Fuzzing", "TestSupport"]),
    .testTarget(
        name: "ProductTests", dependencies: ["AppKinetics", "GeneratedServices", "KineticsSandbox", "TestSupport"]),
    .target(name: "TestSupport", dependencies: ["KineticsContainer"], path: "Tests/TestSupport"),
    .target(
        name: "Fuzzing", dependencies: ["KineticsBridge", "KineticsBroker", "KineticsGenerator"],
        path: "Tests/Fuzzing"),
    .target(
        name: "GeneratedServices", dependencies: ["AppKinetics"], path: "Tests/GeneratedServices",
        plugins: ["AppKineticsServices"]),
    .target(name: "CallSupervisor", path: "Tests/Programs/CallSupervisor"),

    program("test-app", in: "Tests/Programs"),
    program("file-writer", in: "Tests/Programs"),
    program("late-reader", in: "Tests/Programs"),
    program("sql-writer", in: "Tests/Programs"),
    program("soak-app", in: "Tests/Programs", using: ["AppKinetics", "TestSupport"]),
    program("disk-writer", in: "Tests/Programs", using: ["TestSupport"]),
    program("fail-call", in: "Tests/Programs", using: ["CallSupervisor"]),
    program("step-calls", in: "Tests/Programs", using: ["CallSupervisor"]),
    program("stray-thread", in: "Tests/Programs", using: ["KineticsTransport"]),
    program("fuzzer", in: "Tests/Programs", using: ["Fuzzing"]),
    program("typed-provider", in: "Tests/Programs", using: ["GeneratedServices"]),
    program("write-generated", in: "Tests/Programs", using: ["KineticsGenerator", "TestSupport"]),
    portedProgram("gd-test-app", in: "Tests/Programs"),
]

let benchmarks: [Target] = [
    program("bench-probe", in: "Benchmarks"),
    program("bench-storage", in: "Benchmarks", using: ["AppKineticsTesting"]),
]

let package: Package = Package(
    name: "AppKinetics",
    products: [
        .library(name: "AppKinetics", targets: ["AppKinetics"]),
        .library(name: "AppKineticsGD", targets: ["AppKineticsGD"]),
        .library(name: "AppKineticsTesting", targets: ["AppKineticsTesting"]),
        // scripts/link-library makes libappkinetics.so from this archive.
        .library(name: "AppKineticsC", type: .static, targets: ["AppKineticsC"]),
        .plugin(name: "AppKineticsServices", targets: ["AppKineticsServices"]),
        .executable(name: "appkinetics", targets: ["AppKineticsCLI"]),
        .executable(name: "appkineticsd", targets: ["appkineticsd"]),
    ],
    targets: modules + examples + tests + benchmarks
)

/// A program whose sources are in the folder of its name.
func program(_ name: String, in folder: String, using dependencies: [Target.Dependency] = ["AppKinetics"]) -> Target {
    .executableTarget(name: name, dependencies: dependencies, path: "\(folder)/\(name)")
}

/// A program on the GD layer, in the language mode that ported code is written in.
func portedProgram(_ name: String, in folder: String) -> Target {
    .executableTarget(
        name: name, dependencies: ["AppKineticsGD"], path: "\(folder)/\(name)", swiftSettings: [.swiftLanguageMode(.v5)]
    )
}

func builtInDefinitions() -> [Resource] {
    let names = [
        "clipboard-1.0.0.0", "credentials-1.0.0.0", "create-calendar-item-1.0.0.0", "edit-file-1.0.0.0",
        "greetings-1.0.0", "open-url.http-1.0.0.0",
        "save-edited-file-1.0.0.0", "save-edited-file-1.0.0.1", "send-email-1.0.0.0", "transfer-file-1.0.0.0",
    ]
    return names.map { .embedInCode($0 + ".json") }
}
