import KineticsModel

/// What one run of the fuzzer works on. An input's first byte picks the probe that gets the rest.
package enum FuzzTarget: String, CaseIterable {
    case frames, cbor, handshake, container, worker

    /// `scratch` is an empty folder, which the caller removes.
    package func probes(scratch: String) throws -> [Probe] {
        switch self {
        case .frames: try [StreamReading.probe(), .controlMessages(), .channelHeaders(), ChannelReceiving.probe()]
        case .cbor:
            try [.cbor(), .typedValues(), .eventBatches(), .json(), .text()] + Probe.documents() + Probe.lines()
        case .handshake: try Probe.greetings() + Probe.launching() + NoiseExchange().probes
        case .container:
            try Probe.records(in: scratch + "/records") + Probe.secureFiles(in: scratch + "/files")
                + Probe.logs(in: scratch + "/logs") + Probe.backups(in: scratch + "/backups")
        case .worker: [.workerLines(), .workerErrors()]
        }
    }
}

/// One parser, with its oracle.
package struct Probe {
    package let name: String
    /// Inputs that it accepts.
    package let seeds: [[UInt8]]
    /// Returns whether the parser accepted the input. Whatever it throws is a fault.
    package let run: ([UInt8]) throws -> Bool
}

struct Finding: Error, CustomStringConvertible {
    let description: String
}

func demand(_ holds: Bool, _ promise: String) throws {
    guard holds else { throw Finding(description: "It is not true that \(promise).") }
}

/// Nil where `parse` refuses its input, which it must do with one of our own errors.
func unlessRefused<Parsed>(_ parse: () throws -> Parsed) throws -> Parsed? {
    do {
        return try parse()
    } catch is AppKineticsError {
        return nil
    }
}
