import Glibc
import KineticsModel
import KineticsSystem
import TestSupport

/// Makes COUNT changes of a `DiskWorkload`, and adds a byte to the file PROGRESS after each.
///
///     disk-writer KIND FOLDER SEED COUNT PROGRESS
@main
enum DiskWriter {
    static func main() throws {
        let words = Environment.arguments
        guard words.count == 5, let kind = DiskWorkload.Kind(rawValue: words[0]), let seed = UInt64(words[2]),
            let count = Int(words[3])
        else { throw AppKineticsError(.invalidArgument, "Usage: disk-writer KIND FOLDER SEED COUNT PROGRESS") }
        let workload = try DiskWorkload(kind, in: words[1], seed: seed)
        let progress = try Files.open(words[4], O_WRONLY | O_APPEND)
        for _ in 0..<count {
            _ = try workload.step()
            try progress.write(".")
        }
    }
}
