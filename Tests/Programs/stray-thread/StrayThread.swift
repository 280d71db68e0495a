import KineticsSystem
import KineticsTransport

/// Usage: stray-thread bound|alarm|stream [locked]
///
/// Uses that kind of loop state from the main thread, with or without the loop's lock, and prints "used".
@main
enum StrayThread {
    static func main() throws {
        let loop = try EventLoop.shared()
        let bound = LoopBound([1], on: loop)
        let alarm = Alarm(on: loop) {}
        let stream = FrameStream(try Descriptor.pipe().reader, on: loop)
        func use() {
            switch Environment.arguments.first {
            case "bound": _ = bound.value
            case "alarm": alarm.set(after: .seconds(60))
            default: stream.send([])
            }
        }
        if Environment.arguments.contains("locked") {
            loop.withLock(use)
        } else {
            use()
        }
        print("used")
    }
}
