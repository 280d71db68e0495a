import Foundation
import KineticsSystem
import TestSupport

/// Follows a folder through a program's system calls, and makes copies of it as a power cut could leave it.
///
/// Only `fsync` makes anything last: a file's for its contents and length, and a folder's for its names. Until then each
/// sector may hold any of its versions or zeros, and each change of names may or may not have happened.
final class SimulatedDisk {
    enum Damage {
        /// A sector that is written over stays old or becomes new, as disks have it.
        case wholeSectors
        /// The very bytes that are written over may also be zeros or half written, which SQLite is made to survive.
        case anyBytes
    }

    private struct Name: Hashable {
        let folder: ino_t
        let text: String
    }

    /// What one system call did to names. It lasts whole or not at all.
    private struct Change {
        let names: [Name: ino_t?]
        var isDurable: Bool
    }

    private struct Node {
        /// Keeps the inode's number from being used again.
        let descriptor: Descriptor
        let isFolder: Bool
        /// The first has been synced.
        var versions: [Data] = [Data()]
    }

    private static let sector: Int = 512

    private let root: ino_t
    private var nodes: [ino_t: Node] = [:]
    private var names: [Name: ino_t] = [:]
    private var changes: [Change] = []

    /// What the folder holds now counts as being on the disk.
    init(_ folder: String) throws {
        let descriptor = try Files.openFolder(folder)
        root = try descriptor.status().raw.st_ino
        nodes[root] = Node(descriptor: descriptor, isFolder: true)
        try observe()
        for inode in nodes.keys { makeDurable(inode) }
    }

    /// Call it whenever the program is held.
    func observe() throws {
        var present: [Name: ino_t] = [:]
        var folders = [root]
        while let folder = folders.popLast(), let descriptor = nodes[folder]?.descriptor {
            for text in try ignoring(ENOENT, body: { try Files.list(".", in: descriptor) }) ?? [] {
                guard let inode = try read("\(descriptor.shortPath)/\(text)") else { continue }
                present[Name(folder: folder, text: text)] = inode
                if nodes[inode]?.isFolder == true { folders.append(inode) }
            }
        }
        let changed = Set(present.keys).union(names.keys).filter { present[$0] != names[$0] }
        if !changed.isEmpty {
            changes.append(
                Change(names: Dictionary(uniqueKeysWithValues: changed.map { ($0, present[$0]) }), isDurable: false))
        }
        names = present
    }

    /// Call it before a sync is let through. The file may have no name yet.
    func sync(_ path: String) throws {
        if let inode = try read(path) { makeDurable(inode) }
    }

    func cutPower(into target: String, damage: Damage, using random: inout SeededGenerator) throws {
        // Cuts that keep nearly all, or nearly nothing, find other faults than even ones.
        let share = [0.1, 0.5, 0.9][Int.random(in: 0..<3, using: &random)]
        var surviving: [Name: ino_t] = [:]
        for change in changes where change.isDurable || Double.random(in: 0..<1, using: &random) < share {
            for (name, inode) in change.names { surviving[name] = inode }
        }
        let entries = Dictionary(grouping: surviving, by: \.key.folder)
        var folders: [(inode: ino_t, path: String)] = [(root, target)]
        while let folder = folders.popLast() {
            try Files.makeOneFolder(folder.path)
            // Stored names differ from run to run, so a seed would not repeat if they gave the order.
            for (name, inode) in (entries[folder.inode] ?? []).sorted(by: { rank(of: $0.value) < rank(of: $1.value) }) {
                guard let node = nodes[inode] else { continue }
                let path = "\(folder.path)/\(name.text)"
                if node.isFolder {
                    folders.append((inode, path))
                } else {
                    let contents = Self.mix(node.versions, keeping: share, damage: damage, using: &random)
                    try contents.withUnsafeBytes { try Files.open(path, O_WRONLY | O_CREAT).write($0) }
                }
            }
        }
    }

    private func rank(of inode: ino_t) -> (Int, Int) {
        (nodes[inode]?.versions.count ?? 0, nodes[inode]?.versions.last?.count ?? 0)
    }

    private func read(_ path: String) throws -> ino_t? {
        guard let opened = try ignoring(ENOENT, body: { try Files.open(path, O_RDONLY | O_NONBLOCK) }) else {
            return nil
        }
        let status = try opened.status()
        let inode = status.raw.st_ino
        if nodes[inode] == nil { nodes[inode] = Node(descriptor: opened, isFolder: status.isFolder) }
        guard status.isRegularFile else { return inode }
        var contents = Data(count: status.size)
        contents.count = try contents.withUnsafeMutableBytes { try opened.read(into: $0, at: 0) }
        if nodes[inode]?.versions.last != contents { nodes[inode]?.versions.append(contents) }
        return inode
    }

    private func makeDurable(_ inode: ino_t) {
        if let count = nodes[inode]?.versions.count { nodes[inode]?.versions.removeFirst(count - 1) }
        for index in changes.indices where changes[index].names.keys.contains(where: { $0.folder == inode }) {
            changes[index].isDurable = true
        }
    }

    private static func mix(
        _ versions: [Data], keeping share: Double, damage: Damage, using random: inout SeededGenerator
    )
        -> Data
    {
        func pick() -> Data {
            let isLatest = Double.random(in: 0..<1, using: &random) < share
            return versions[isLatest ? versions.count - 1 : Int.random(in: versions.indices, using: &random)]
        }
        guard versions.count > 1 else { return versions[0] }
        var result = Data(count: pick().count)
        for start in stride(from: 0, to: result.count, by: sector) {
            let range = start..<min(result.count, start + sector)
            let old = part(range, of: versions[0], over: Data(count: range.count))
            var new = part(range, of: pick(), over: old)
            if new != old, Double.random(in: 0..<1, using: &random) > (1 + share) / 2 {
                // Past the synced length, the length can reach the disk before the contents.
                let first =
                    damage == .anyBytes
                    ? Int.random(in: 0...1, using: &random) * range.count / 2 : versions[0].count - start
                for index in 0..<range.count where index >= first && new[index] != old[index] { new[index] = 0 }
            }
            result.replaceSubrange(range, with: new)
        }
        return result
    }

    /// A version that ends before the sector does leaves the rest of it as it was.
    private static func part(_ range: Range<Int>, of version: Data, over base: Data) -> Data {
        let present = range.clamped(to: 0..<version.count)
        return version.subdata(in: present) + base.subdata(in: present.count..<base.count)
    }
}
