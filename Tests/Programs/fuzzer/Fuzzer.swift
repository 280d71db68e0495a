import Fuzzing
import Glibc
import KineticsSystem

/// Hands one target to libFuzzer. `scripts/fuzz` builds and runs it.
///
///     FUZZ_TARGET=NAME FUZZ_SCRATCH=FOLDER fuzzer [LIBFUZZER_ARGUMENT...]
///
/// It first writes the target's seeds into FOLDER/seeds.
@main
enum Fuzzer {
    typealias Callback = @convention(c) (UnsafePointer<UInt8>?, Int) -> Int32
    typealias Arguments = UnsafeMutablePointer<UnsafeMutablePointer<CChar>?>
    typealias Driver = @convention(c) (UnsafeMutablePointer<Int32>, UnsafeMutablePointer<Arguments>, Callback) -> Int32

    nonisolated(unsafe) fileprivate static var probes: [Probe] = []

    static func main() throws {
        // Looked up at run time, so that the program also links in a build without libFuzzer.
        guard let driver = dlsym(dlopen(nil, RTLD_NOW), "LLVMFuzzerRunDriver"),
            let target = Environment["FUZZ_TARGET"].flatMap(FuzzTarget.init), let scratch = Environment["FUZZ_SCRATCH"]
        else {
            try Descriptor.standardError.write("This program needs libFuzzer and a target. Run: make fuzz\n")
            exit(2)
        }
        probes = try target.probes(scratch: scratch)
        try Files.makeFolder(scratch + "/seeds")
        for (index, probe) in probes.enumerated() {
            for (number, seed) in probe.seeds.enumerated() {
                try Files.replace("\(scratch)/seeds/\(index)-\(number)", with: [UInt8(index)] + seed)
            }
        }
        var count = CommandLine.argc
        var arguments = CommandLine.unsafeArgv
        exit(unsafeBitCast(driver, to: Driver.self)(&count, &arguments) { testOneInput($0, $1) })
    }
}

/// libFuzzer's own `main` refers to this name, so it must be there although that `main` is replaced.
@_cdecl("LLVMFuzzerTestOneInput")
public func testOneInput(_ start: UnsafePointer<UInt8>?, _ count: Int) -> Int32 {
    let input = UnsafeBufferPointer(start: start, count: count)
    let probe = Fuzzer.probes[Int(input.first ?? 0) % Fuzzer.probes.count]
    do {
        _ = try probe.run(Array(input.dropFirst()))
    } catch {
        try? Descriptor.standardError.write("Finding in the probe \(probe.name.quoted): \(error)\n")
        abort()
    }
    return 0
}
