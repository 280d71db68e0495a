SWIFT_FILES := Package.swift Sources ServiceDefinitions Tests Benchmarks examples
STATIC_BUILD := swift build -c release --static-swift-stdlib --scratch-path .build/static

.PHONY: build demo test test-tutorial docs lint format bench clean

build:
	@scripts/packages build
	swift build $(SWIFT_FLAGS)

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

# Measures the programs as `make install` builds them.
bench:
	@scripts/packages build bench
	$(STATIC_BUILD)
	@Benchmarks/compare .build/static/release
	@.build/static/release/bench-storage

clean:
	rm -rf .build

include packaging/packaging.mk
