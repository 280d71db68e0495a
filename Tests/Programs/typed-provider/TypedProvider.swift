import AppKinetics
import GeneratedServices
import KineticsSystem

/// Provides Tests/GeneratedServices/shelf.service.json through its generated code.
@main
struct TypedProvider: ShelfV2_1.Provider {
    typealias Shelf = ShelfV2_1

    let app: Application

    static func main() async throws {
        let app = try await Application.authorize()
        try await Shelf.provide(TypedProvider(app: app), on: app)
        try Descriptor.standardOutput.write(Array("ready\n".utf8))
        try? await app.waitUntilClosed()
    }

    func echo(_ book: Shelf.Book, request: Request) -> Shelf.Response<Value> { .init(book.wireValue) }

    func count(_ params: Shelf.CountParameters, request: Request) -> Shelf.Response<Double> {
        request.reportProgress(0.5, "Counting")
        return params.silently == true ? .init() : .init(3)
    }

    func reverse(request: Request) -> Shelf.Response<String> {
        .init(request.sender, attachments: request.attachments.reversed())
    }

    func fail(_ code: Int, request: Request) throws {
        switch code {
        case 0: return
        case 1: throw Shelf.FailError.noSuchBook()
        case -2: throw Shelf.FailError.theShelfIsFull(message: "It holds 3", userInfo: ["room": 0])
        case 100: throw ServiceError(code: 1, message: "Not ours", domain: "com.example.other")
        default: throw ServiceError(code: code, message: "Not listed")
        }
    }

    func announce(_ text: String, request: Request) async throws {
        try await Shelf.Topics.announced.publish(Shelf.AnnouncedEvent(text: text), on: app)
    }

    func list(_ params: Shelf.ListParameters, items: Shelf.ItemWriter<Shelf.ListItem>, request: Request) async throws
        -> Shelf.Response<String>
    {
        do {
            for number in 0..<params.count {
                try await items.yield(Shelf.ListItem(number: number), attachments: request.attachments)
            }
        } catch {
            try Descriptor.standardOutput.write(Array("stopped\n".utf8))
            throw error
        }
        if params.fails == true {
            throw Shelf.ListError.theShelfFell(userInfo: ["after": .integer(Int64(params.count))])
        }
        return .init("done")
    }
}
