/// Every limit and wait, each with its reason. A test holds docs/reference/limits.md to this file.
package enum Limits {
    // MARK: Parameters

    /// Parameters are held whole in memory; anything larger belongs in an attachment.
    package static let parameterBytes: Int = 16 << 20
    /// Escapes and Base64 make JSON up to about four times as long as what it stands for.
    package static let parameterJSONBytes: Int = 64 << 20
    /// A small encoding can stand for many items, and each costs memory.
    package static let parameterItems: Int = 1_000_000
    /// Coders recurse.
    package static let parameterDepth: Int = 64

    // MARK: Attachments

    package static let attachmentsPerMessage: Int = 200
    /// Each holds a descriptor, of the 1,024 that a process usually has.
    package static let unreadAttachments: Int = 400

    // MARK: A channel

    /// Bounds the tasks that one consumer can start in a provider.
    package static let unansweredCalls: Int = 1024
    /// Past this much in running requests, a provider returns no credit.
    package static let unansweredBytes: Int = 32 << 20
    /// Four full frames keep the pipe busy.
    package static let windowBytes: Int = 256 << 10
    /// A sender never learns that no reply is coming, so the oldest are forgotten.
    package static let answerableSends: Int = 65_536
    /// Noise's largest message, tag included.
    package static let sealedBytesPerFrame: Int = 65_535
    package static let descriptorsPerFrame: Int = 16

    // MARK: Lanes

    /// Setting up a lane takes a socket pair and two notices, which a short exchange would not win back.
    package static let requestsBeforeLane: Int = 32
    /// Each takes a descriptor at both ends. One calling app gets at most half of a provider's.
    package static let lanesPerConsumer: Int = 32
    package static let lanesPerProvider: Int = 64
    /// Each takes a descriptor in the broker too.
    package static let lanes: Int = 512
    /// The broker encodes them on its loop for each new lane.
    package static let restrictionsPerLane: Int = 256
    /// Each report takes a share of the provider's budget in the broker, which a consumer must not be able to use up.
    package static let refusalsPerLane: Int = 16

    // MARK: Streams and topics

    /// As much as the channel's window, so that one stream can keep the pipe busy.
    package static let streamWindowBytes: Int = 256 << 10
    /// A line on a screen.
    package static let progressTextBytes: Int = 256
    /// The broker writes them down for its successor.
    package static let topicsPerApp: Int = 256
    /// Each takes one of every publisher's channels.
    package static let subscribersPerApp: Int = 64
    /// What a publisher keeps for a subscriber that it has given up on.
    package static let backlogBytes: Int = 1 << 20
    /// What a subscription keeps for its reader.
    package static let unreadEventBytes: Int = 8 << 20

    // MARK: An app, in a provider

    /// Channels come and go, so what one app has running or half sent is bounded across all of them.
    package static let requestsPerConsumer: Int = 16_384
    package static let requestBytesPerConsumer: Int = 256 << 20

    // MARK: A script app

    /// One caller gets half, which is enough for handlers that call each other. All fit in 1,024 descriptors.
    package static let handlerSlots: Int = 64
    /// Streams may run for days, so they have these slots besides, and leave the others to calls.
    package static let streamHandlerSlots: Int = 48
    /// Handlers that print without end must not fill the memory of `serve`.
    package static let handlerOutputBytes: Int = 32 << 20
    /// Each takes two descriptors. There is room for a pipeline of two in every handler.
    package static let commandsPerServe: Int = 256
    /// Each takes a worker thread until it ends, and one program may write to all of them in turn.
    package static let pipesPerCall: Int = 16

    // MARK: An app, in the broker

    package static let connectionsPerApp: Int = 1024
    package static let channelsPerApp: Int = 1024
    package static let servicesPerApp: Int = 1024
    package static let bufferedBytesPerApp: Int = 8 << 20
    package static let bufferedBytes: Int = 32 << 20
    /// Descriptors that wait in the broker for a slow reader.
    package static let bufferedDescriptorsPerApp: Int = 64
    package static let bufferedDescriptors: Int = 256
    /// The kernel counts descriptors in flight for the whole user, so one stalled reader could stop every app.
    package static let unreadDescriptorsPerApp: Int = 32
    package static let unreadDescriptors: Int = 256
    /// Connections that have proved nothing yet. The oldest makes way for the newest.
    package static let anonymousConnections: Int = 1024
    /// A request from an app to the broker: enough to resume all its channels.
    package static let appRequestBytes: Int = 1 << 20

    /// Of the tries that policy allows. A stale password in one app's configuration must not lock the home.
    package static let wrongPasswordsPerApp: Int = 3

    /// What a sandbox allows, and the services that it uses. Each path is checked against every app's program.
    package static let sandboxListEntries: Int = 256
    /// Each is kept in the app's record, which is written whole.
    package static let consentsPerApp: Int = 256

    /// Greetings and requests that one app gets in a turn of the loop. The rest wait until others have been served.
    package static let controlMessagesPerTurn: Int = 8
    /// Each peer of a process is sent them.
    package static let featuresPerProcess: Int = 64
    package static let featureNameBytes: Int = 64
    /// Enough for `status` to show who is to blame.
    package static let fullCallersPerProcess: Int = 64

    /// Of each event, so that routine entries push out only their own kind.
    package static let auditEntries: Int = 10_000
    /// An app's log lies in memory. Half of this is dropped at a time.
    package static let appLogBytes: Int = 2 << 20
    /// Enough for a stack trace's longest line.
    package static let appLogLineBytes: Int = 8 << 10

    // MARK: Programs in other languages

    /// Operations that a worker has asked for, and that have not ended.
    package static let operationsPerClient: Int = 4096
    /// Many handles stand for an open descriptor.
    package static let handlesPerClient: Int = 512
    /// A worker may write many requests before it reads any answer, and must not be left waiting for itself.
    package static let unreadAnswerBytes: Int = 128 << 20

    // MARK: Files that people write

    /// A file that is read whole, such as a manifest, a policy or the keyring.
    package static let documentBytes: Int = 4 << 20
    /// An app's configuration or policy values, which each of its processes is sent.
    package static let appSettingsBytes: Int = 64 << 10
    /// What a person is asked to approve is shown whole, and must fit one frame.
    package static let approvalBytes: Int = 16 << 10
    /// Each is looked at whenever an app's process comes or goes.
    package static let complianceEntries: Int = 4096
    /// It is part of a message that each of the app's processes is sent.
    package static let updateURLBytes: Int = 2048
    /// A key with a long chain takes a hundredth of this.
    package static let credentialFileBytes: Int = 1 << 20
    /// Tools use up to 600,000, and this many take some seconds.
    package static let credentialFileIterations: Int = 10_000_000
    /// It has to fit the parameters of one request.
    package static let clipboardBytes: Int = 8 << 20
    /// The broker reads them all after each change to their folders.
    package static let dropIns: Int = 1024

    // MARK: Waits

    package static let call: Duration = .seconds(30)
    package static let launch: Duration = .seconds(15)
    package static let person: Duration = .seconds(120)
    /// Long enough to type a password, so that a person who is there sees only one prompt.
    package static let promptTurn: Duration = .seconds(20)
    /// A live delegate or helper answers a ping within milliseconds, whatever else it waits for.
    package static let delegateSilence: Duration = .seconds(5)
    package static let handshake: Duration = .seconds(10)
    /// How long calls wait for a broker, or a peer, to come back.
    package static let resumption: Duration = .seconds(15)
    /// How long one operation on the whole home waits for another. Most end in a moment, but a backup may take hours.
    package static let homeLock: Duration = .seconds(10)
    /// How long the broker waits to learn whether programs are there. Their disk may have stopped answering.
    package static let programLookUp: Duration = .seconds(2)
    /// How long a change waits for a wipe that it depends on. It must be answered before its client gives up.
    package static let wipeInTheWay: Duration = .seconds(5)
    /// An acknowledgement waits this long for a frame to ride on. Sending each at once would double the traffic.
    package static let acknowledgement: Duration = .milliseconds(5)
    /// A caller that waits on its own thread keeps that from other tasks. Most handlers that do no I/O are quicker.
    package static let quickReply: Duration = .microseconds(500)
    /// The same for a C or Python program's own thread, which nothing else needs. A timer that is due before the kernel's
    /// next tick must be set in hardware, which in a virtual machine costs half as much as a call.
    package static let ownThreadWait: Duration = .milliseconds(8)
    /// While a program's own thread reads a lane, its other work delays that lane's input by twice this at most.
    package static let laneLoan: Duration = .milliseconds(2)
    /// A busy lane looks for its permit this often, and a new broker waits this long after revoking it.
    package static let lanePermit: Duration = .milliseconds(5)
    /// How long a stopped peer may keep a closing provider, or room that others wait for.
    package static let stalledPeer: Duration = .seconds(5)
    /// A bar moves smoothly at this pace.
    package static let progressInterval: Duration = .milliseconds(50)
    /// A subscriber that runs confirms an event far sooner, even on a busy machine.
    package static let subscriberPatience: Duration = .seconds(1)
    /// A filter that a stream's handler writes through may outlive it, and a daemon that it started must not be waited for.
    package static let handlerChildSilence: Duration = .seconds(1)
    /// Long enough that a burst of calls costs one launch.
    package static let scriptIdleExit: Duration = .seconds(60)
    /// As long as most requests take, and short enough to wait for at a terminal.
    package static let stopGrace: Duration = .seconds(10)
    /// A program that has been closed gets this long to end by itself.
    package static let exitAfterClosing: Duration = .seconds(3)
    /// A look at a program's files costs a tenth of a call, so a busy provider does not look for each.
    package static let programCheck: Duration = .milliseconds(20)
    /// Nothing announces a debugger, so the processes that may not have one are looked at this often.
    package static let tracerCheck: Duration = .seconds(1)
    /// The desktop's clipboard is served by the program that has copied, which may be stuck.
    package static let desktopClipboard: Duration = .seconds(5)
    /// A wait that is shorter than this is not worth a message.
    package static let silentWait: Duration = .seconds(1)
    /// An app that the person has refused raises no prompt for so long, and for twice as long after each further refusal.
    package static let firstSilence: Duration = .seconds(300)
    package static let longestSilence: Duration = .seconds(24 * 3600)
    package static let accessKeyLifetime: Duration = .seconds(24 * 3600)
}
