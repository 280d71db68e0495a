import AppKinetics
import FoundationEssentials
import KineticsSystem

/// Figures by name. Times are in microseconds.
typealias Figures = [String: Double]

/// The apps of the benchmarks, which use only the public library to talk. Each case prints one line of JSON.
/// The variable PROVIDER names another app to call.
///
///     bench-probe                          provides
///     bench-probe calls SECONDS PID PID    each kind of call for that long, and the CPU time of that broker and provider
///     bench-probe round-trip SECONDS SIZE  one kind alone, to profile it
///     bench-probe task SECONDS SIZE        the same from an ordinary task
///     bench-probe window SECONDS           the same for 64 calls in flight
///     bench-probe items SECONDS            reads a stream
///     bench-probe events SECONDS COUNT     publishes to that many subscribers
///     bench-probe subscribe                is one of them until its input ends
///     bench-probe beginnings               connecting, opening a channel and launching
///     bench-probe files FOLDER             keeping a large attachment, beside cp in that folder
///     bench-probe hold COUNT               keeps that many connections until its input ends
///     bench-probe limits                   refusals past the limits of an app
///     bench-probe scale WHAT COUNT         one operation of that size
///     bench-probe repeat REQUEST TASKS     repeats it until its input ends, and also reports for each line of input
@main
enum Probe {
    static let provider: String = Environment["PROVIDER"] ?? "com.example.bench-provider"
    static let service: String = "com.example.bench"

    static func main() async throws {
        let arguments = Environment.arguments
        // Repeated calls show how long the broker holds them up, which on a lane it could not.
        let app = try await arguments.first == "repeat" ? authorizeWithoutLanes() : Application.authorize()
        func number(_ index: Int) -> Double { Double(arguments[index]) ?? 0 }
        switch arguments.first {
        case nil:
            try await provide(as: app)
        case "calls":
            try await report(
                CallCases(app, seconds: number(1)).all(broker: Int32(number(2)), provider: Int32(number(3))))
        case "round-trip":
            try await report(CallCases(app, seconds: number(1)).roundTrip(size: Int(number(2))))
        case "task":
            try await report(CallCases(app, seconds: number(1)).taskRoundTrip(size: Int(number(2))))
        case "window":
            try await report(CallCases(app, seconds: number(1)).window())
        case "items":
            try await report(StreamCases(app, seconds: number(1)).items())
        case "events":
            try await report(StreamCases(app, seconds: number(1)).events(subscribers: Int(number(2))))
        case "subscribe":
            try await StreamCases.subscribe(as: app)
        case "beginnings":
            try await report(Beginnings(app: app).all())
        case "files":
            try await report(FileCases(app: app, folder: arguments[1]).all())
        case "hold":
            // The connection above is one of them.
            try await hold(Int(number(1)) - 1)
        case "limits":
            try await report(SizeCases(app: app).refusals())
        case "scale":
            try await report(SizeCases(app: app).scale(arguments[1], to: Int(number(2))))
        case "repeat":
            try await report(Repetition(app, of: arguments[1]).run(tasks: Int(number(2))))
        case let other?:
            throw AppKineticsError(.invalidArgument, "There is no case \(other.quoted).")
        }
    }

    static func report(_ figures: Figures) throws {
        try Descriptor.standardOutput.write("\(Value.dictionary(figures.mapValues(Value.double)))\n")
    }

    static func connect(times count: Int) async throws -> [Application] {
        DescriptorLimit.current = .max
        var apps: [Application] = []
        for _ in 0..<count { apps.append(try await Application.authorize()) }
        return apps
    }

    private static func authorizeWithoutLanes() async throws -> Application {
        var authorizer = Authorizer(bundleID: nil, home: try Home.locate())
        authorizer.features = []
        return try await authorizer.run()
    }

    private static func provide(as app: Application) async throws {
        try await app.provide(service) { request in
            switch request.method {
            case "echo": return Reply(params: request.params, attachments: request.attachments)
            case "items":
                while true { try await request.yield(StreamCases.item) }
            case "keep": try await app.files.keep(request.attachments[0], at: "kept")
            case "forget": try await app.files.remove("kept")
            case "peek": return Reply(params: .bytes(try await request.attachments[0].read(at: 0, count: 1)))
            case "leave":
                Task { await app.close() }
                return try Reply(encoding: ProcessID.current)
            default: throw request.methodNotFound
            }
            return nil
        }
        try await app.waitUntilClosed()
    }

    private static func hold(_ count: Int) async throws {
        let apps = try await connect(times: count)
        try report([:])
        _ = try Descriptor.standardInput.readToEnd(limit: 1)
        withExtendedLifetime(apps) {}
    }
}

extension Application {
    @discardableResult
    func ask(_ method: String, _ params: Value = .null, attaching files: [Attachment] = []) async throws -> Reply {
        try await call(Probe.provider, service: Probe.service, method: method, params: params, attachments: files)
    }
}
