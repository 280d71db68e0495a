import KineticsContainer

/// Reads a secure file. It is open from the start, and is not for scheduling on a run loop.
public final class GDCReadStream: InputStream {
    private let file: OpenFile
    private var status: Stream.Status = .open
    private var failure: (any Error)?

    init(_ file: OpenFile) {
        self.file = file
        super.init(data: Data())
    }

    public override var streamStatus: Stream.Status { status }
    public override var streamError: (any Error)? { failure }
    public override var hasBytesAvailable: Bool { status == .open }

    public override func open() {}

    public override func close() {
        file.close()
        status = .closed
    }

    public override func read(_ buffer: UnsafeMutablePointer<UInt8>, maxLength length: Int) -> Int {
        do {
            let count = try reportingAsFileError {
                try file.read(into: UnsafeMutableRawBufferPointer(start: buffer, count: max(0, length)))
            }
            if count < length { status = .atEnd }
            return count
        } catch {
            status = .error
            failure = error
            return -1
        }
    }
}

/// Writes a secure file. It is open from the start. Check `streamError` after `close`, which is when the file is stored.
public final class GDCWriteStream: OutputStream {
    enum Target {
        case appending(OpenFile)
        case replacing(StagedFile)
    }

    private var target: Target?
    private var status: Stream.Status = .open
    private var failure: (any Error)?

    init(_ target: Target) {
        self.target = target
        super.init(toMemory: ())
    }

    /// `OutputStream` requires this initializer. The stream that it makes has no file, and is closed.
    public required init(toMemory: ()) {
        status = .closed
        super.init(toMemory: ())
    }

    public override var streamStatus: Stream.Status { status }
    public override var streamError: (any Error)? { failure }
    public override var hasSpaceAvailable: Bool { target != nil }

    public override func open() {}

    public override func write(_ buffer: UnsafePointer<UInt8>, maxLength length: Int) -> Int {
        let bytes = UnsafeRawBufferPointer(start: buffer, count: max(0, length))
        let isWritten = attempt { target in
            switch target {
            case .appending(let file): try file.write(bytes)
            case .replacing(let file): try file.write { try $0.write(bytes) }
            }
        }
        return isWritten ? bytes.count : -1
    }

    public override func close() {
        let isStored = attempt { target in
            switch target {
            case .appending(let file): try file.sync()
            case .replacing(let file): try file.commit()
            }
        }
        if isStored {
            target = nil
            status = .closed
        }
    }

    /// After a failure the stream is dead, and a file that it was to replace stays as it was.
    private func attempt(_ body: (Target) throws -> Void) -> Bool {
        guard let target else { return false }
        do {
            try reportingAsFileError { try body(target) }
            return true
        } catch {
            self.target = nil
            status = .error
            failure = error
            return false
        }
    }
}
