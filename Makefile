SWIFT_FILES := Package.swift Sources Plugins ServiceDefinitions Tests Benchmarks examples
SHELL_SCRIPTS = $(shell grep -rlzE --exclude-dir=.build '^\#!/bin/(ba)?sh' .ci scripts packaging examples Benchmarks)
COMPAT_TESTS := ProductTests.ReleaseCallTests,ProductTests.ReleaseConsentTests,ProductTests.ReleaseHomeTests,ProductTests.ReleaseIdentityTests,ProductTests.ReleaseUpgradeTests
# Otherwise the programs look up generic types by name as they run, which is a tenth of a short command's time.
QUICK_START := -Xswiftc -Xfrontend -Xswiftc -disable-concrete-type-metadata-mangled-name-accessors
STATIC_BUILD := swift build -c release --static-swift-stdlib --scratch-path .build/static $(QUICK_START) $(STATIC_FLAGS)

.PHONY: build build-tests demo test compat power-cuts interruptions soak sanitize test-tutorial test-generated test-plugin docs lint format fuzz api-check bench bench-limits clean

build:
	@scripts/packages build
	swift build $(SWIFT_FLAGS)

demo: build
	@.build/debug/appkinetics run -- scripts/demo .build/debug

build-tests:
	@scripts/packages build test
	swift build --build-tests $(SWIFT_FLAGS)
	@scripts/link-statically .build/debug .build/debug-static

# FILTER names test classes or tests, as in: make test FILTER=ProductTests.CallTests
test: build-tests
	@PROGRAMS=$${PROGRAMS:-.build/debug-static} scripts/run-tests .build/debug $(FILTER)

# Mixes the programs of release 0.1.0, built from git history, with the present ones.
compat:
	@scripts/packages build test compat
	@scripts/build-old-release .build/compat
	swift build --build-tests $(SWIFT_FLAGS)
	@OLD_PROGRAMS=.build/compat/bin scripts/run-tests .build/debug $(COMPAT_TESTS)

# The long forms of the power-cut tests, and of the tests that interrupt each verb.
power-cuts:
	@POWER_CUT_SEEDS=$(or $(SEEDS),10) $(MAKE) --no-print-directory test FILTER=ProductTests.StorePowerCutTests,ProductTests.HomePowerCutTests

interruptions:
	@INTERRUPT_EVERY_CALL=1 $(MAKE) --no-print-directory test FILTER=ProductTests.InterruptedVerbTests

# The long form of SoakTests, against the programs as `make install` builds them.
soak:
	@scripts/packages build test
	swift build --build-tests $(SWIFT_FLAGS)
	$(STATIC_BUILD)
	@SOAK_CALLS=1000000 SOAK_KILLS=100 PROGRAMS=.build/static/release scripts/run-tests .build/debug ProductTests.SoakTests

# SANITIZERS is "address", "thread" or, by default, both.
sanitize:
	@scripts/packages build test
	@scripts/sanitize $(SANITIZERS)

test-tutorial: build
	@scripts/test-tutorial .build/debug

# SEED and COUNT choose the random definitions, as in: make test-generated SEED=100 COUNT=50
test-generated: build
	@scripts/test-generated .build/debug

test-plugin: build
	@scripts/test-plugin .build/debug

docs: build
	@scripts/build-docs .build/debug

lint:
	@scripts/packages lint
	swift format lint --strict --recursive --parallel $(SWIFT_FILES)
	shellcheck $(SHELL_SCRIPTS)
	scripts/lint-python

format:
	@scripts/packages lint
	swift format --in-place --recursive --parallel $(SWIFT_FILES)
	scripts/lint-python --format

# TARGETS names some of the targets, and FUZZ_SECONDS is the time for each: make fuzz TARGETS=cbor FUZZ_SECONDS=60
fuzz:
	@scripts/packages build
	@scripts/fuzz $(TARGETS)

# BASELINE is a tag, branch or commit.
api-check:
	@scripts/packages build api
	@scripts/api-check $(BASELINE)

# Measures the programs as `make install` builds them.
bench: static
	@scripts/packages bench
	$(STATIC_BUILD) --product bench-probe
	$(STATIC_BUILD) --product bench-storage
	@Benchmarks/compare .build/static/release .build/bench.json
	@.build/static/release/bench-storage

# TABLES names some of refusals, growth, wipe and apps, as in: make bench-limits TABLES="wipe apps"
bench-limits: static
	@scripts/packages bench
	$(STATIC_BUILD) --product bench-probe
	@Benchmarks/limits .build/static/release $(TABLES)

clean:
	rm -rf .build

include packaging/packaging.mk
