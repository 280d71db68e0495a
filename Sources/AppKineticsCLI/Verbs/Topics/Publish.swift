import AppKinetics

extension Verb {
    static let publish: Verb = Verb(
        name: "publish", summary: "Send an event to the subscribers of a topic.",
        operands: [Operand("TOPIC"), .optional("JSON")], options: [.actAs, .background],
        details: """
            It ends once each subscriber has the event or has been given up on, and prints how many of each as JSON.
            For JSON give - to read it from standard input, which keeps it out of the process list.
            """,
        example: #"appkinetics publish --as com.example.notes com.example.note-saved '{"name": "plan.md"}'"#
    ) { invocation in
        let topic = invocation.arguments[0]
        try Identifier.checkTopic(topic)
        let params = try await invocation.readParams(invocation.arguments.optional(1))
        let publication = try await invocation.actingByAnyRoute { try await $0.publish(topic, params: params) }
        return .alwaysJSON([
            "delivered": .integer(Int64(publication.delivered)), "givenUp": .integer(Int64(publication.givenUp)),
        ])
    }
}
