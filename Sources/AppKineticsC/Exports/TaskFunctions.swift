// The C header gives these functions their names.
// swift-format-ignore-file: AlwaysUseLowerCamelCase

import AppKinetics
import CAppKinetics

// The functions of appkinetics.h that take a task.

@c @implementation
public func ak_task_wait(_ task: OpaquePointer?, _ timeout: Int32) -> Int32 {
    switch (try? box(task))?.wait(milliseconds: timeout) {
    case .pending: Int32(AK_PENDING)
    case .progressed: Int32(AK_PROGRESSED)
    case .done, nil: Int32(AK_DONE)
    }
}

@c @implementation
public func ak_task_take_progress(_ task: OpaquePointer?) -> OpaquePointer? {
    guard let progress = (try? box(task))?.takeProgress() else { return nil }
    return ValueBox(["fraction": .double(progress.fraction), "message": .string(progress.message)]).owned
}

@c @implementation
public func ak_task_take_result(_ task: OpaquePointer?, _ error: UnsafeMutablePointer<OpaquePointer?>?)
    -> OpaquePointer?
{
    ErrorBox.catching(into: error) {
        // The parent of a fork may have sent the request.
        guard !Fork.isChild else { throw Fork.refusal.delivered(.unknown) }
        return try box(task).takeResult().owned
    }
}

@c @implementation
public func ak_task_cancel(_ task: OpaquePointer?) { try? box(task).cancel() }

@c @implementation
public func ak_task_watch(_ task: OpaquePointer?, _ tag: UInt64) { try? box(task).watch(tag: tag) }

@c @implementation
public func ak_task_free(_ task: OpaquePointer?) {
    if !Fork.isChild { task.map(TaskBox.take)?.free() }
}

private func box(_ pointer: OpaquePointer?) throws -> TaskBox {
    try Fork.check()
    guard let pointer else { throw AppKineticsError(.invalidArgument, "The task is NULL.") }
    return TaskBox.at(pointer)
}
