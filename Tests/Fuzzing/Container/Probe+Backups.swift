import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsSystem

extension Probe {
    /// One probe edits a backup. The other puts a right hash behind anything.
    static func backups(in folder: String) throws -> [Probe] {
        let source = try Home(root: folder + "/source")
        let archive = folder + "/archive"
        let site = folder + "/site"
        let files = ["keyring": [1, 2], "containers/a.b/key": [3], "containers/a.b/files/x/y": [UInt8]()]
        for (path, contents) in files {
            try Files.makeFolder(Path.parent(of: "\(source.data)/\(path)"))
            try Files.replace("\(source.data)/\(path)", with: contents)
        }
        try Files.replace(folder + "/registry", with: [4])
        let registry = RegistryCopy(file: try Files.openRegularFile(folder + "/registry"), isDevelopment: false)
        _ = try Backup(home: source, registry: registry).write(to: archive) {}
        let whole = files.merging([Backup.registryName: [4]]) { first, _ in first }
        let sound = try Files.read(archive, limit: 4096)

        /// The files that a restore would move into place, or nil where it refuses.
        func restore(_ bytes: [UInt8]) throws -> [String: [UInt8]]? {
            try Files.replace(archive, with: bytes)
            try Files.remove(site)
            let home = try Home(root: site)
            let restoration = Restoration(home: home)
            try Files.makeFolder(home.data)
            let outcome: Void? = try unlessRefused {
                _ = try restoration.prepare(from: archive, expectingDevelopment: nil) {}
                try restoration.commit()
            }
            let expected = ["containers"] + (outcome == nil ? [] : ["restoring"])
            try demand(
                Files.list(site) == ["data"] && Files.list(home.data).allSatisfy(expected.contains)
                    && (try? Files.list(home.containers))?.isEmpty != false,
                "a restore writes inside its own folder only")
            return outcome == nil ? nil : try tree(at: home.data + "/restoring")
        }
        let edited = Probe(name: "edited backup", seeds: Edit.harmless) { script in
            let bytes = Edit.apply(script, to: sound)
            let restored = try restore(bytes)
            try demand(restored == (bytes == sound ? whole : nil), "a backup is restored whole or refused")
            return restored != nil
        }
        let forged = Probe(name: "forged backup", seeds: [sound.dropLast(32)]) { bytes in
            guard let restored = try restore(bytes + Digest.sha256(bytes)) else { return false }
            try demand(restored.values.joined().count < bytes.count, "a backup unpacks to no more than its size")
            return true
        }
        let empty = Backup(home: try Home(root: folder + "/empty"), registry: registry)
        let earlier = Probe(name: "earlier backup", seeds: [sound]) { bytes in
            try Files.replace(archive, with: bytes)
            let isReplaced = try unlessRefused { try empty.write(to: archive) {} } != nil
            try demand(!isReplaced || bytes != sound, "an empty backup does not replace a full one")
            try demand(isReplaced || Files.read(archive, limit: .max) == bytes, "what is not replaced stays as it was")
            return !isReplaced
        }
        return [edited, forged, earlier]
    }

    private static func tree(at path: String, in parent: Descriptor? = nil, prefix: String = "") throws -> [String:
        [UInt8]]
    {
        let folder = try Files.openFolder(path, in: parent)
        return try Files.list(".", in: folder).reduce(into: [:]) { files, name in
            if try Files.status(name, in: folder)?.isFolder == true {
                files.merge(try tree(at: name, in: folder, prefix: "\(prefix)\(name)/")) { first, _ in first }
            } else {
                files[prefix + name] = try Files.read(name, in: folder, limit: 1 << 20)
            }
        }
    }
}
