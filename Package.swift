// swift-tools-version: 6.0
import PackageDescription

let definitions: [String] = [
    "create-calendar-item-1.0.0.0", "edit-file-1.0.0.0", "greetings-1.0.0", "open-url.http-1.0.0.0",
    "save-edited-file-1.0.0.0", "save-edited-file-1.0.0.1", "send-email-1.0.0.0", "transfer-file-1.0.0.0",
]

let package: Package = Package(
    name: "AppKinetics",
    products: [
        .library(name: "AppKinetics", targets: ["AppKinetics"]),
        .library(name: "AppKineticsGD", targets: ["AppKineticsGD"]),
        .library(name: "AppKineticsTesting", targets: ["AppKineticsTesting"]),
        .executable(name: "appkinetics", targets: ["AppKineticsCLI"]),
        .executable(name: "appkineticsd", targets: ["appkineticsd"]),
    ],
    targets: [
        .target(name: "CLinux"),
        .systemLibrary(name: "COpenSSL", providers: [.apt(["libssl-dev"])]),
        .systemLibrary(name: "CSQLite", providers: [.apt(["libsqlite3-dev"])]),
        .systemLibrary(name: "CExpat", providers: [.apt(["libexpat1-dev"])]),
        .systemLibrary(name: "CUnistring", providers: [.apt(["libunistring-dev"])]),
        .target(name: "COpenSSLStartup", linkerSettings: [.linkedLibrary("crypto")]),
        .target(name: "KineticsModel"),
        .target(name: "KineticsSystem", dependencies: ["CLinux", "CUnistring", "KineticsModel"]),
        .target(name: "KineticsCrypto", dependencies: ["COpenSSL", "COpenSSLStartup", "KineticsSystem"]),
        .target(name: "KineticsWire", dependencies: ["KineticsSystem"]),
        .target(name: "KineticsChannel", dependencies: ["KineticsCrypto", "KineticsWire"]),
        .target(
            name: "KineticsDefinitions", path: "ServiceDefinitions",
            resources: definitions.map { .embedInCode($0 + ".json") }),
        .target(name: "KineticsCatalog", dependencies: ["KineticsDefinitions", "KineticsWire"]),
        .target(name: "KineticsContainer", dependencies: ["CSQLite", "KineticsCrypto", "KineticsWire"]),
        .target(name: "KineticsBroker", dependencies: ["KineticsCatalog", "KineticsContainer"]),
        .target(name: "AppKinetics", dependencies: ["KineticsCatalog", "KineticsChannel", "KineticsContainer"]),
        .target(name: "AppKineticsGD", dependencies: ["AppKinetics"]),
        .target(name: "AppKineticsTesting", dependencies: ["AppKinetics", "KineticsBroker"]),
        .executableTarget(name: "appkineticsd", dependencies: ["KineticsBroker"]),
        .executableTarget(name: "AppKineticsCLI", dependencies: ["AppKinetics", "CExpat"]),

        .executableTarget(
            name: "greetings-provider", dependencies: ["AppKinetics"], path: "examples/greetings-provider"),
        .executableTarget(
            name: "greetings-consumer", dependencies: ["AppKinetics"], path: "examples/greetings-consumer"),
        .executableTarget(name: "editor", dependencies: ["AppKinetics"], path: "examples/editor"),
        .executableTarget(name: "edit-client", dependencies: ["AppKinetics"], path: "examples/edit-client"),
        .executableTarget(name: "authenticator", dependencies: ["AppKinetics"], path: "examples/authenticator"),
        .executableTarget(
            name: "gd-greetings-server", dependencies: ["AppKineticsGD"], path: "examples/gd-greetings-server",
            swiftSettings: [.swiftLanguageMode(.v5)]),
        .executableTarget(
            name: "gd-greetings-client", dependencies: ["AppKineticsGD"], path: "examples/gd-greetings-client",
            swiftSettings: [.swiftLanguageMode(.v5)]),

        .target(name: "TestSupport", dependencies: ["KineticsContainer"], path: "Tests/TestSupport"),
        .executableTarget(
            name: "gd-test-app", dependencies: ["AppKineticsGD"], path: "Tests/GDTestApp",
            swiftSettings: [.swiftLanguageMode(.v5)]),
        .target(name: "CallSupervisor", path: "Tests/CallSupervisor"),
        .executableTarget(name: "fail-call", dependencies: ["CallSupervisor"], path: "Tests/FailCall"),
        .executableTarget(name: "step-calls", dependencies: ["CallSupervisor"], path: "Tests/StepCalls"),
        .executableTarget(name: "disk-writer", dependencies: ["TestSupport"], path: "Tests/DiskWriter"),
        .executableTarget(name: "file-writer", dependencies: ["AppKinetics"], path: "Tests/FileWriter"),
        .executableTarget(name: "late-reader", dependencies: ["AppKinetics"], path: "Tests/LateReader"),
        .executableTarget(name: "test-app", dependencies: ["AppKinetics"], path: "Tests/TestApp"),
        .executableTarget(name: "soak-app", dependencies: ["AppKinetics", "TestSupport"], path: "Tests/SoakApp"),
        .executableTarget(name: "bench-probe", dependencies: ["AppKinetics"], path: "Benchmarks/Probe"),
        .executableTarget(name: "bench-storage", dependencies: ["AppKineticsTesting"], path: "Benchmarks/Storage"),
        .executableTarget(name: "sql-writer", dependencies: ["AppKinetics"], path: "Tests/SQLWriter"),
        .target(name: "Fuzzing", dependencies: ["KineticsBroker", "KineticsChannel"], path: "Tests/Fuzzing"),
        .executableTarget(name: "fuzzer", dependencies: ["Fuzzing"], path: "Tests/Fuzzer"),
        .testTarget(name: "ProductTests", dependencies: ["AppKinetics", "TestSupport"]),
        .testTarget(name: "UnitTests", dependencies: ["AppKineticsTesting", "Fuzzing", "TestSupport"]),
    ]
)
