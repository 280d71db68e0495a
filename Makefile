SWIFT_FILES := Package.swift Sources ServiceDefinitions Tests Benchmarks examples

.PHONY: build demo test test-tutorial docs lint format bench clean

build:
	@scripts/packages build
	swift build

demo: build
	@.build/debug/appkinetics run -- scripts/demo .build/debug

# FILTER names test classes or tests, as in: make test FILTER=ProductTests.CallTests
test:
	@scripts/packages build test
	swift build --build-tests $(SWIFT_FLAGS)
	@scripts/run-tests .build/debug $(FILTER)

test-tutorial: build
	@scripts/test-tutorial .build/debug

docs: build
	@scripts/build-docs .build/debug

lint:
	swift format lint --strict --recursive --parallel $(SWIFT_FILES)

format:
	swift format --in-place --recursive --parallel $(SWIFT_FILES)

bench:
	@scripts/packages build bench
	swift build -c release
	@Benchmarks/compare .build/release
	@.build/release/bench-storage

clean:
	rm -rf .build

include packaging/packaging.mk
