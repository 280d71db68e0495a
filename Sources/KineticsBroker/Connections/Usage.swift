import KineticsProtocol

/// What the broker and the kernel hold on one app's behalf.
struct Usage: Equatable {
    var outputBytes: Int = 0
    var inputBytes: Int = 0
    var inputDescriptors: Int = 0
    var queuedDescriptors: Int = 0
    /// Passed to the kernel, and not known to have been read.
    var unreadDescriptors: Int = 0

    mutating func replace(_ old: Usage, with new: Usage) {
        outputBytes += new.outputBytes - old.outputBytes
        inputBytes += new.inputBytes - old.inputBytes
        inputDescriptors += new.inputDescriptors - old.inputDescriptors
        queuedDescriptors += new.queuedDescriptors - old.queuedDescriptors
        unreadDescriptors += new.unreadDescriptors - old.unreadDescriptors
    }

    /// Whether an app with this usage may be queued more. A little is always allowed, so that stalled apps which
    /// have used up the total cannot stop the ones that read.
    func hasRoom(forDescriptors descriptors: Int, within total: Usage) -> Bool {
        outputBytes < (total.outputBytes < Limits.bufferedBytes ? Limits.bufferedBytesPerApp : 2 * Limits.windowBytes)
            && (descriptors == 0 || queuedDescriptors == 0
                || (queuedDescriptors + descriptors <= Limits.bufferedDescriptorsPerApp
                    && total.queuedDescriptors + descriptors <= Limits.bufferedDescriptors))
    }

    func mayPass(descriptors: Int, within total: Usage) -> Bool {
        unreadDescriptors + descriptors <= Limits.unreadDescriptorsPerApp
            && total.unreadDescriptors + descriptors <= Limits.unreadDescriptors
    }

    /// Past what frames from other apps can cause, so the app has done this itself.
    var isExcessive: Bool {
        max(outputBytes, inputBytes) > 2 * Limits.bufferedBytesPerApp
            || inputDescriptors > Limits.bufferedDescriptors / 2
    }
}
