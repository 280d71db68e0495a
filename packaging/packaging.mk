.PHONY: static library install uninstall deb wheel test-install test-wheel

# PROGRAMS names a folder that already holds the two static programs and the libraries, and skips the build.
STATIC := $(if $(value PROGRAMS),,static)

# The scripts get paths through the environment, unexpanded, so that neither make nor a shell reads them as code.
override PREFIX := $(value PREFIX)
override DESTDIR := $(value DESTDIR)
override UNITDIR := $(value UNITDIR)
override PROGRAMS := $(value PROGRAMS)
export PREFIX DESTDIR UNITDIR PROGRAMS

library:
	@scripts/packages build
	$(STATIC_BUILD) --product AppKineticsC
	@scripts/link-library .build/static/release .build/static/release

static: library
	@scripts/packages pkcs11
	@scripts/build-pkcs11 .build/static/release
	$(STATIC_BUILD) --product appkinetics
	$(STATIC_BUILD) --product appkineticsd

install: $(STATIC)
	@packaging/install

uninstall:
	@packaging/install --remove

deb: $(STATIC)
	@scripts/packages package
	@packaging/deb .build

wheel: $(if $(STATIC),library)
	@scripts/packages wheel
	@rm -f .build/appkinetics-*.whl
	@PROGRAMS=$${PROGRAMS:-.build/static/release} "$$(scripts/python-tools)/hatchling" build --target wheel --directory .build

# With FROM_SOURCE=1, pip also builds the library, which takes minutes.
test-wheel: $(STATIC) wheel
	@scripts/test-wheel "$${PROGRAMS:-.build/static/release}" .build/appkinetics-*.whl

test-install: $(STATIC)
	@scripts/packages package
	@packaging/test
