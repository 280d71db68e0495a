import Glibc
import KineticsModel
import KineticsSystem

/// Finds what is missing from a home's data. It needs no key and no broker.
package struct HomeSurvey {
    package struct Gap: Sendable {
        package let cause: String
        /// A command that ends it and destroys nothing.
        package let fix: String
        /// The sandboxed app that it alone concerns, and that may have caused it.
        var sandboxedApp: String?
    }

    private let home: Home
    private let activatedApps: Set<String>
    private let trustedApps: Set<String>
    private let sandboxedApps: Set<String>

    /// `activatedApps` must each have a container. `trustedApps` are registered and not confined, so a link in one's
    /// container is the user's own.
    package init(home: Home, activatedApps: Set<String>, trustedApps: Set<String>, sandboxedApps: Set<String> = []) {
        self.sandboxedApps = sandboxedApps
        self.home = home
        self.activatedApps = activatedApps
        self.trustedApps = trustedApps
    }

    /// What keeps an app from its data, and would keep a backup from being whole.
    package func gaps() throws -> [Gap] {
        let links = try ([home.data, home.containers] + home.keyrings).compactMap(brokenLink)
        guard links.isEmpty else { return links }
        let names = try home.containerNames()
        let absent = activatedApps.subtracting(names).sorted().map { bundleID in
            Gap(
                cause:
                    "\(bundleID) is activated, but has no container in \(home.containers.quoted). If it was activated with another XDG_DATA_HOME, run appkinetics doctor with that. Otherwise put the container back, or give it up.",
                fix: "appkinetics app wipe \(bundleID)", sandboxedApp: sandboxedApps.contains(bundleID) ? bundleID : nil
            )
        }
        let inContainers = try names.compactMap {
            sandboxedApps.contains($0) ? gap(inSandboxedContainer: $0) : try gap(inContainer: $0)
        }
        return try absent + inContainers + keyringGap(for: names)
    }

    /// What something other than an app has put among the ciphertext, such as a sync tool's second copy of a file.
    package func strays() throws -> [String] {
        var found: [String] = []
        var folders = try home.containerNames().map { "\(home.container(of: $0))/\(ContainerFolder.rootName)" }
        while let folder = folders.popLast() {
            for name in (try? Files.list(folder)) ?? [] where !name.hasPrefix(".") {
                let path = "\(folder)/\(name)"
                let status = try? Files.status(path, followLinks: false)
                if StoredName.isStray(name) || status?.isLink == true {
                    found.append(path)
                } else if status?.isFolder == true {
                    folders.append(path)
                }
            }
        }
        return found.sorted()
    }

    /// The app can do anything there, and that must not keep the others from being looked at.
    private func gap(inSandboxedContainer bundleID: String) -> Gap? {
        var gap: Gap?
        do {
            gap = try self.gap(inContainer: bundleID)
        } catch {
            gap = Gap(
                cause: "The container of \(bundleID) cannot be examined. \(error)",
                fix: "appkinetics app wipe \(bundleID)")
        }
        gap?.sandboxedApp = bundleID
        return gap
    }

    private func gap(inContainer bundleID: String) throws -> Gap? {
        let folder = home.container(of: bundleID)
        let files = "\(folder)/\(ContainerFolder.rootName)"
        let isSandboxed = sandboxedApps.contains(bundleID)
        let container = Container(bundleID: bundleID, in: home, followingLinks: !isSandboxed)
        // A backup leaves out a sandboxed app's other links, which stand for none of its data.
        let essential = [files, folder + "/key"]
        if !trustedApps.contains(bundleID),
            let link = try container.links().first(where: { !isSandboxed || essential.contains($0) })
        {
            return Gap(
                cause:
                    "\(link.quoted) is a link, and those of an app that is confined or not registered are not followed. If you made it, put what it names in its place. Otherwise remove it.",
                fix: "rm \(link.shellWord)")
        }
        if let link = try [folder, files, folder + "/key"].compactMap(brokenLink).first { return link }
        let hasFiles = try Files.isPresent(files)
        if try (hasFiles || activatedApps.contains(bundleID)) && !container.hasSoundKey {
            return Gap(
                cause:
                    "The container \(folder.quoted) cannot be read: its key is missing or damaged. Put the key back from a backup. Or set the container aside, and register and activate the app anew.",
                fix:
                    "appkinetics app remove \(bundleID); mv \(folder.shellWord) \"$(mktemp -d -p \(home.data.shellWord) set-aside-XXXX)\""
            )
        }
        guard try hasFiles && !Files.isPresent("\(files)/\(SecureFolder.idFile)") else { return nil }
        return Gap(
            cause:
                "\(files.quoted) lacks its file \(SecureFolder.idFile), as when its disk is not mounted. Mount that, or put the file back from a backup.",
            fix: "sudo mount -a")
    }

    private func keyringGap(for names: [String]) throws -> [Gap] {
        func hasKey(_ bundleID: String) throws -> Bool {
            let container = Container(bundleID: bundleID, in: home)
            return sandboxedApps.contains(bundleID) ? (try? container.exists) ?? true : try container.exists
        }
        guard try names.contains(where: hasKey),
            try !home.keyrings.contains(where: Keyring.isSound)
        else { return [] }
        let cause =
            "The keyring \(home.keyrings[0].quoted) is missing or damaged. Put it back from a copy, or start afresh."
        return [Gap(cause: cause, fix: "appkinetics reset")]
    }

    private func brokenLink(_ path: String) throws -> Gap? {
        guard try Files.isBrokenLink(path) else { return nil }
        return Gap(
            cause:
                "\(path.quoted) is a link to \(try Files.readLink(path).quoted), which is not there. Mount its disk, or point the link at the right place, or remove it if that is gone for good.",
            fix: "ln -sfn PLACE \(path.shellWord)")
    }
}
