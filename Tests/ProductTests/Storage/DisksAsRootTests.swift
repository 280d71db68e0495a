import KineticsSystem
import TestSupport
import XCTest

/// Disks that are full, read-only or layered.
final class DisksAsRootTests: ProductTestCase {
    override func setUp() async throws {
        try XCTSkipUnless(geteuid() == 0, "This needs root. Run: sudo make test")
        try await super.setUp()
    }

    func testLockHoldsThroughARestartWithTheRuntimeFolderFull() throws {
        let script = """
            $user appkinetics app register --bundle-id a.b --exec "$(command -v test-app)"
            mkfifo events; $user test-app a.b >events & exec 9<events
            next() { read -r line <&9; [[ $line == $1 ]] || { echo "Got $line" >&2; exit 1; }; }
            next ready; next 'event authorized'
            cat /dev/zero >home/run/filler && exit 1
            $user appkinetics lock; next 'event * locked'
            kill -9 %1; wait %1 || true; start_broker
            until $user appkinetics app show a.b | grep -q running; do :; done
            # Had the app been told that it is authorized, that would come before this.
            $user appkinetics app block a.b; next 'event * blocked'
            $user appkinetics doctor | grep 'private" is full'
            """
        try withOwnMounts(before: "mkdir -p home/run; mount -t tmpfs -o size=1m tmpfs home/run", script)
    }

    func testRemovalAndResetWorkOnOverlayfs() throws {
        let script = """
            for path in gone/inner/a moved/inner/a; do $user appkinetics files --as a.b put - $path <<<kept; done
            kill %1; wait
            mkdir layers; mount -t tmpfs tmpfs layers; mkdir layers/upper layers/work; chown 65534 layers/upper
            mv home/data lower; mkdir home/data
            mount -t overlay overlay -o lowerdir=lower,upperdir=layers/upper,workdir=layers/work,redirect_dir=off home/data
            start_broker
            $user appkinetics files --as a.b rm gone --recursive
            [[ $($user appkinetics files --as a.b ls | grep -c /) == 3 ]]
            $user appkinetics files --as a.b put - gone/again <<<new
            $user appkinetics reset --yes
            [[ -z $(ls home/data/containers) ]]
            mv home/data/set-aside-*/keyring* home/data; mv home/data/set-aside-*/containers/a.b home/data/containers
            $user appkinetics access-key issue a.b --user a@b | $user appkinetics activate --as a.b --user a@b
            [[ $($user appkinetics files --as a.b get moved/inner/a) == kept ]]
            """
        try withOwnMounts(before: "", script)
    }

    func testMovesCopiesAndRemovalsGiveTheSameOnOverlayfsAsElsewhere() throws {
        let script = """
            mkdir plain layered layers; : >progress; mount -t tmpfs tmpfs layers
            disk-writer files plain 0 40 progress; cp -a plain lower
            for seed in $(seq 30); do
                # Each round finds every folder in the lower layer.
                mkdir layers/upper$seed layers/work$seed
                mount -t overlay overlay -o lowerdir=lower,upperdir=layers/upper$seed,workdir=layers/work$seed,redirect_dir=off layered
                for folder in plain layered; do disk-writer files $folder $seed 4 progress; done
                cp -a layered next; umount layered; rm -r lower; mv next lower
            done
            """
        _ = try World.succeeded(world.start(["unshare", "--mount", "bash", "-euc", script]).finish(), ["unshare"])
        let states = try ["plain", "lower"].map {
            try DiskWorkload(.files, in: "\(world.folder)/\($0)", seed: 0).state()
        }
        XCTAssertFalse(states[0].isEmpty)
        XCTAssertEqual(states[1], states[0])
    }

    func testFullOrReadOnlyDiskIsNamedAndCanBeBackedUp() throws {
        let script = """
            restores() { [[ $($user appkinetics run -- sh -c "appkinetics restore $1 >&2; appkinetics files --as a.b get note") == kept ]]; }
            $user appkinetics files --as a.b put - note <<<kept
            cat /dev/zero >home/data/filler && exit 1
            $user appkinetics backup full; restores full
            $user appkinetics doctor | grep 'data" is full'
            $user appkinetics files --as a.b put - note <<<lost 2>&1 | grep 'the secure file "note": No space left'
            kill %1; wait; rm home/data/filler
            mount -o remount,bind,ro home/data
            $user appkinetics backup read-only; restores read-only
            $user appkinetics doctor | grep 'data" is read-only'
            """
        try withOwnMounts(before: "mkdir -p home/data; mount -t tmpfs -o size=4m tmpfs home/data", script)
    }
}
