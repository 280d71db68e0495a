import Glibc
import KineticsSystem

package protocol NamedFile: Sendable {
    var name: String { get }
    var size: Int { get }
}

/// Writes sealed files out in the clear. Every method blocks, so call it on a worker.
package protocol PlainWriter: Sendable {
    associatedtype File: NamedFile

    /// Throws where data leakage policy forbids plain files to leave the container.
    func checkMayExport() throws
    /// `progress` gets the number of bytes done so far, and may throw to stop.
    func writePlain(_ attachment: File, to target: Descriptor, progress: (Int) throws -> Void) throws
}

extension Attachment: NamedFile {}

extension SecureFiles: PlainWriter {
    package typealias File = Attachment
}

extension PlainWriter {
    /// Writes into a folder under the attachment's name, numbered where that is taken. Returns the path.
    /// `nextNumbers` remembers where to go on for each name, so that many files of one name do not try all before them.
    package func writePlain(
        _ attachment: File, into folder: String, nextNumbers: inout [String: Int], progress: (Int) throws -> Void
    ) throws -> String {
        let file = try PendingFile(in: Files.openFolder(folder), calling: "\(folder)/\(attachment.name)".quoted)
        try writePlain(attachment, to: file.descriptor, progress: progress)
        while true {
            let number = nextNumbers[attachment.name, default: 1]
            nextNumbers[attachment.name] = number + 1
            let name = Path.numbered(attachment.name, number)
            let committed: Void? = try ignoring(EEXIST) {
                try file.commit(as: name, replacing: false) { try progress(attachment.size) }
            }
            if committed != nil { return "\(folder)/\(name)" }
        }
    }

    /// `progress` may throw to stop, and is called once more just before the file appears.
    package func writePlain(_ attachment: File, to path: String, replacing: Bool, progress: (Int) throws -> Void)
        throws
    {
        try checkMayExport()
        // The commit would refuse too, but only after all had been written.
        if !replacing, try Files.status(path, followLinks: false) != nil {
            throw AppKineticsError(errno: EEXIST, "write \(path.quoted)")
        }
        func reportEnd() throws { try progress(attachment.size) }
        try Files.write(to: path, replacing: replacing, checkCancellation: reportEnd) {
            try writePlain(attachment, to: $0, progress: progress)
        }
    }
}
