// swift-tools-version: 6.0
import PackageDescription

let package: Package = Package(
    name: "typed-notes",
    dependencies: [.package(name: "AppKinetics", path: "../..")],
    targets: [
        .target(
            name: "NotesService",
            dependencies: [.product(name: "AppKinetics", package: "AppKinetics")],
            plugins: [.plugin(name: "AppKineticsServices", package: "AppKinetics")]),
        .executableTarget(name: "notes-provider", dependencies: ["NotesService"]),
        .executableTarget(name: "notes-consumer", dependencies: ["NotesService"]),
    ]
)
