extension AppKineticsError {
    /// A kind of failure. Later releases add more, so keep a default case.
    public struct Code: Hashable, Sendable, CustomStringConvertible {
        /// The number, which never changes.
        public let rawValue: Int
        /// The name, as in JSON output.
        public let name: String

        package init(_ rawValue: Int, _ name: String) {
            self.rawValue = rawValue
            self.name = name
        }

        public var description: String { name }

        /// Whether the broker refuses a channel with this only until the person has unlocked or approved the provider.
        package var needsPerson: Bool { self == .locked || self == .notActivated }

        // MARK: AppKinetics' own errors

        /// A failure with no code of its own.
        public static let general: Code = Code(1, "general")
        /// No such app is registered and installed.
        public static let applicationNotFound: Code = Code(3, "applicationNotFound")
        /// The app does not provide the service.
        public static let serviceNotFound: Code = Code(4, "serviceNotFound")
        /// The app provides the service, but not in this version.
        public static let serviceVersionNotFound: Code = Code(5, "serviceVersionNotFound")
        /// The service has no such method.
        public static let methodNotFound: Code = Code(6, "methodNotFound")
        /// Policy forbids this, or the provider could not be unlocked.
        public static let notAllowed: Code = Code(7, "notAllowed")
        /// The parameters or attachments do not fit the method.
        public static let invalidParams: Code = Code(8, "invalidParams")
        /// A peer could not prove that it is the app it claims to be.
        public static let certificateNotFound: Code = Code(9, "certificateNotFound")
        /// The two apps were activated by different users.
        public static let enterpriseUserNotMatch: Code = Code(10, "enterpriseUserNotMatch")
        /// Policy disables the service.
        public static let serviceDisabled: Code = Code(11, "serviceDisabled")
        /// Policy disables this version of the service.
        public static let versionDisabled: Code = Code(12, "versionDisabled")
        /// Policy disables the method.
        public static let methodDisabled: Code = Code(13, "methodDisabled")

        // MARK: Calls

        /// The deadline passed.
        public static let timedOut: Code = Code(100, "timedOut")
        /// The provider could not be started.
        public static let launchFailed: Code = Code(101, "launchFailed")
        /// The provider's process went away.
        public static let providerExited: Code = Code(102, "providerExited")
        /// No broker answers.
        public static let brokerUnavailable: Code = Code(103, "brokerUnavailable")
        /// Something is past one of the documented limits.
        public static let limitExceeded: Code = Code(104, "limitExceeded")
        /// The task was cancelled, or the app was closed.
        public static let cancelled: Code = Code(105, "cancelled")
        /// An identifier, option or input file is malformed.
        public static let invalidArgument: Code = Code(106, "invalidArgument")
        /// A peer sent something that the wire protocol forbids.
        public static let protocolViolation: Code = Code(107, "protocolViolation")
        /// A peer or a stored file is newer than this program.
        public static let unsupportedVersion: Code = Code(108, "unsupportedVersion")

        // MARK: Activation and unlocking

        /// The app is registered but not activated.
        public static let notActivated: Code = Code(200, "notActivated")
        /// The access key is wrong, used or expired.
        public static let invalidAccessKey: Code = Code(201, "invalidAccessKey")
        /// The password is wrong.
        public static let wrongPassword: Code = Code(202, "wrongPassword")
        /// The person dismissed the prompt.
        public static let promptCancelled: Code = Code(203, "promptCancelled")
        /// No authentication delegate can be reached.
        public static let delegateUnavailable: Code = Code(204, "delegateUnavailable")
        /// The process does not run the app's registered executable.
        public static let wrongExecutable: Code = Code(205, "wrongExecutable")
        /// The password is needed first.
        public static let locked: Code = Code(206, "locked")
        /// The app may not use its container or the broker now.
        public static let notAuthorized: Code = Code(207, "notAuthorized")
        /// The app is blocked, by the console or by itself.
        public static let blocked: Code = Code(208, "blocked")
        /// The app has been locked remotely, or there have been too many wrong passwords.
        public static let lockedOut: Code = Code(209, "lockedOut")
        /// The app's container has been destroyed.
        public static let wiped: Code = Code(210, "wiped")
        /// The user is not entitled to this version of the app.
        public static let notEntitled: Code = Code(211, "notEntitled")
        /// The entitlement to the app has been withdrawn, and its container destroyed.
        public static let denied: Code = Code(212, "denied")
        /// The person or the helper refused Easy Activation.
        public static let activationRefused: Code = Code(213, "activationRefused")
        /// No app can help with Easy Activation.
        public static let helperUnavailable: Code = Code(214, "helperUnavailable")
        /// The password breaks the policy's rules.
        public static let passwordRejected: Code = Code(215, "passwordRejected")
        /// The recovery code is wrong, or there is none.
        public static let invalidRecoveryCode: Code = Code(216, "invalidRecoveryCode")

        // MARK: Files

        /// The file or folder does not exist.
        public static let fileNotFound: Code = Code(300, "fileNotFound")
        /// Something already has that name.
        public static let fileExists: Code = Code(301, "fileExists")
        /// The folder has contents.
        public static let folderNotEmpty: Code = Code(302, "folderNotEmpty")
        /// The path is malformed, or names the wrong kind of thing.
        public static let invalidPath: Code = Code(303, "invalidPath")
        /// The system refused access.
        public static let permissionDenied: Code = Code(304, "permissionDenied")
        /// Stored or received data has been changed or cut short.
        public static let damaged: Code = Code(305, "damaged")
        /// The system could not read or write.
        public static let ioError: Code = Code(306, "ioError")
        /// SQLite refused a statement, or its database stayed locked.
        public static let sqlError: Code = Code(307, "sqlError")
    }
}
