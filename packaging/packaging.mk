.PHONY: static install uninstall deb test-install

# PROGRAMS names a folder that already holds the two static programs, and skips the build.
STATIC := $(if $(value PROGRAMS),,static)

# The scripts get paths through the environment, unexpanded, so that neither make nor a shell reads them as code.
override PREFIX := $(value PREFIX)
override DESTDIR := $(value DESTDIR)
override UNITDIR := $(value UNITDIR)
override PROGRAMS := $(value PROGRAMS)
export PREFIX DESTDIR UNITDIR PROGRAMS

static:
	@scripts/packages build
	$(STATIC_BUILD) --product appkinetics
	$(STATIC_BUILD) --product appkineticsd

install: $(STATIC)
	@packaging/install

uninstall:
	@packaging/install --remove

deb: $(STATIC)
	@scripts/packages package
	@packaging/deb .build

test-install: $(STATIC)
	@scripts/packages package
	@packaging/test
