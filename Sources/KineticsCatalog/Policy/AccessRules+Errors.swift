import KineticsModel
import KineticsProtocol

/// Puts refusals into words. A frame carries only a mark.
extension AccessRules {
    package static func error(numbered number: UInt8, for action: TopicAction, on topic: String, by app: String)
        -> AppKineticsError
    {
        let deed = action == .publish ? "publish on" : "subscribe to"
        if number == Restriction.needsConsent {
            return lackOfConsent(to: "\(deed) the topic \(topic)", by: app, granting: "\(topic) --topic")
        }
        let codes: [AppKineticsError.Code] = [.serviceDisabled, .versionDisabled, .methodDisabled]
        let disabled = codes.first { $0.rawValue == number }
        let what = "does not let \(disabled == nil ? app : "any app") \(deed) the topic \(topic)"
        return AppKineticsError(disabled ?? .notAllowed, "Policy \(what).\nSee it with: appkinetics policy show")
    }

    package static func error(numbered number: Int, for route: Route, from consumer: String) -> AppKineticsError {
        if number == Restriction.needsConsent {
            return lackOfConsent(to: "call \(route.service.id)", by: consumer, granting: route.service.id)
        }
        if number == AppKineticsError.Code.locked.rawValue {
            return AppKineticsError(
                .locked, "No app may come to the front without the password. Give it with: appkinetics unlock")
        }
        if number == AppKineticsError.Code.blocked.rawValue {
            return AppKineticsError(
                .blocked, "The provider is blocked, so it may not come to the front. See: appkinetics app list")
        }
        let (code, what): (AppKineticsError.Code, String) =
            switch number {
            case AppKineticsError.Code.serviceDisabled.rawValue:
                (.serviceDisabled, "disables the service \(route.service.id)")
            case AppKineticsError.Code.versionDisabled.rawValue:
                (.versionDisabled, "disables version \(route.service.version) of \(route.service.id)")
            case AppKineticsError.Code.methodDisabled.rawValue:
                (.methodDisabled, "disables the method \(route.method.quoted) of \(route.service.id)")
            default: (.notAllowed, "does not let \(consumer) call \(route.method.quoted) of \(route.service.id)")
            }
        return AppKineticsError(code, "Policy \(what).\nSee it with: appkinetics policy show")
    }

    private static func lackOfConsent(to deed: String, by app: String, granting operands: String) -> AppKineticsError {
        var error = AppKineticsError(
            .notAllowed,
            "\(app) needs the person's consent to \(deed).\nGive it with: appkinetics consent grant \(app) \(operands)")
        error.needsConsent = true
        return error
    }
}
