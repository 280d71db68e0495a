import Foundation
import PackagePlugin

/// Compiles each `NAME.service.json` of a target into that target, as a typed client and provider.
@main
struct ServicesPlugin: BuildToolPlugin {
    private static let suffix: String = ".service.json"

    func createBuildCommands(context: PluginContext, target: any Target) throws -> [Command] {
        let files = target.sourceModule?.sourceFiles.map(\.url) ?? []
        let definitions = files.filter { $0.lastPathComponent.hasSuffix(Self.suffix) }.sorted { $0.path < $1.path }
        guard !definitions.isEmpty else {
            Diagnostics.warning(
                "The target \(target.name) has no service definition. Put one among its sources as NAME\(Self.suffix).")
            return []
        }
        let outputs = outputNames(for: definitions).map { context.pluginWorkDirectoryURL.appending(component: $0) }
        // One command sees every definition, and so can tell when two would get the same name.
        return [
            .buildCommand(
                displayName: "Generating the services of \(target.name)",
                executable: try context.tool(named: "appkinetics-generate").url,
                arguments: zip(definitions, outputs).flatMap { [$0.path, $1.path] },
                inputFiles: definitions, outputFiles: outputs)
        ]
    }

    /// A module's files need different names, even where they lie in different folders.
    private func outputNames(for definitions: [URL]) -> [String] {
        var counts: [String: Int] = [:]
        return definitions.map { definition in
            let stem = definition.deletingPathExtension().lastPathComponent
            let count = counts[stem, default: 0] + 1
            counts[stem] = count
            return count == 1 ? "\(stem).swift" : "\(stem).\(count).swift"
        }
    }
}
