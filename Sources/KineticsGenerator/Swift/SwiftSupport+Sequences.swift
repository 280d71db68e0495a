/// Streams and topics.
extension SwiftSupport {
    static let streams: String = """
        /// A method's items. Loop over it once. Leaving the loop early cancels the provider's handler.
        public struct ItemStream<Element: Sendable, Content: Sendable>: AsyncSequence, Sendable {
            public struct AsyncIterator: AsyncIteratorProtocol {
                fileprivate let stream: ItemStream
                fileprivate var replies: AppKinetics.ReplyStream.AsyncIterator

                public mutating func next() async throws -> Element? {
                    do {
                        return try await replies.next().map(stream.decode)
                    } catch let error as AppKinetics.ServiceError {
                        throw stream.errors?.init(error) ?? error
                    }
                }
            }

            private let replies: AppKinetics.ReplyStream
            private let errors: (any DeclaredError.Type)?
            private let result: Coding<Content>
            private let decode: @Sendable (AppKinetics.Reply) throws -> Element

            fileprivate init(
                _ call: Call, _ items: Coding<Element>, _ result: Coding<Content>,
                onProgress: (@Sendable (AppKinetics.CallProgress) -> Void)?
            ) async throws {
                do {
                    self.replies = try await call.client.app.stream(
                        call.client.address, service: serviceID, version: serviceVersion, method: call.method,
                        params: call.params, attachments: call.attachments, foreground: call.foreground,
                        timeout: call.timeout, onProgress: onProgress)
                } catch let error as AppKinetics.ServiceError {
                    throw call.errors?.init(error) ?? error
                }
                self.errors = call.errors
                self.result = result
                self.decode = { try items.message($0.params) }
            }

            private init<Other>(
                _ other: ItemStream<Other, Content>, decode: @escaping @Sendable (AppKinetics.Reply) throws -> Element
            ) {
                self.replies = other.replies
                self.errors = other.errors
                self.result = other.result
                self.decode = decode
            }

            /// The final answer, once the loop has run to its end.
            public var response: Response<Content>? {
                get throws { try replies.reply.map { try Response(reading: $0, result) } }
            }

            /// The same stream, with the files that came with each item.
            public var withAttachments: ItemStream<(item: Element, attachments: [Attachment]), Content> {
                .init(self) { [decode] reply in (item: try decode(reply), attachments: reply.attachments) }
            }

            public func makeAsyncIterator() -> AsyncIterator {
                AsyncIterator(stream: self, replies: replies.makeAsyncIterator())
            }
        }

        /// Takes a provider's items to the caller.
        public struct ItemWriter<Element>: Sendable {
            fileprivate let request: Request
            fileprivate let coding: Coding<Element>

            /// Waits until the caller has room for the item. Throws once the caller has gone.
            public func yield(_ item: Element, attachments: [Attachment] = []) async throws {
                try await request.yield(coding.encode(item), attachments: attachments)
            }
        }
        """

    static let topic: String = """
        /// A topic, with the type of its events.
        public struct Topic<Content: Sendable>: Sendable {
            public let name: String
            fileprivate let coding: Coding<Content>

            /// Returns once each subscriber has the event, or has been given up on.
            @discardableResult
            public func publish(_ event: Content, on app: Application) async throws -> AppKinetics.Publication {
                try await app.publish(name, params: coding.encode(event))
            }

            /// Publishes several events, in order.
            @discardableResult
            public func publish(
                contentsOf events: [Content], on app: Application
            ) async throws -> AppKinetics.Publication {
                try await app.publish(name, contentsOf: events.map(coding.encode))
            }

            /// An event that does not fit its type counts as dropped, so that no publisher can end the subscription.
            public func subscribe(
                on app: Application, from sender: String? = nil
            ) async throws -> AsyncMapSequence<AppKinetics.Subscription, AppKinetics.TopicEvent<Content>> {
                try await app.subscribe(name, from: sender).map { typed($0) }
            }

            private func typed(_ event: AppKinetics.TopicEvent<Value>) -> AppKinetics.TopicEvent<Content> {
                switch event {
                case .published(let sender, let params):
                    do {
                        return .published(sender: sender, params: try coding.message(params))
                    } catch {
                        return .dropped(count: 1)
                    }
                case .dropped(let count):
                    return .dropped(count: count)
                }
            }
        }
        """
}
