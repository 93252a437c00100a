# Cross-compilation.
#   make cross TARGET=aarch64-unknown-linux-gnu    leaves the libraries in build/TARGET/lib
#   make dist TARGET=...                           writes the target's archive and wheel to dist/
#   make test-cross [TARGET=...]                   tests one target, or all
#
# mk/targets/TARGET.mk describes a target. It has the rules that make CROSS_LIBRARIES from the files
# in CROSS_OUTPUT, the prerequisites and recipe of test-target, and sets:
#   CROSS_PACKAGES          the Debian packages that the build needs
#   CROSS_TEST_PACKAGES     those that only the tests need
#   CROSS_TEST_WRAPPER      an optional command prefix for the whole of test-target
#   CROSS_USES_ZIG          nonempty if zig is the compiler and linker
#   CROSS_CC, CROSS_CXX     the compilers
#   CROSS_LIBRARIES         the shared library first
#   CROSS_ARCHIVE_SUFFIX, CROSS_WHEEL_PLATFORM

CROSS_TARGETS := $(basename $(notdir $(wildcard mk/targets/*-*-*.mk)))
export CROSS_TOOLS := $(abspath $(BUILD)/cross-tools)
ZIG_VENV := $(CROSS_TOOLS)/zig
ZIG := $(ZIG_VENV)/bin/python -m ziglang

.PHONY: cross test-cross test-target package check-dist test-layouts install-cross-packages

$(ZIG_VENV)/.installed: packaging/dist-requirements.txt
	$(PYTHON) -m venv $(ZIG_VENV)
	$(ZIG_VENV)/bin/pip install --quiet -r $<
	touch $@

test-layouts: $(ZIG_VENV)/.installed
	for target in arm-linux-gnueabihf x86-linux-gnu aarch64-macos x86_64-linux-gnu; do \
		$(ZIG) cc -target $$target -Iinclude -c tests/cross/layouts.c -o $(BUILD)/layouts.o || exit; \
	done

ifeq ($(filter $(TARGET),$(CROSS_TARGETS)),)
cross:
	$(error TARGET ($(TARGET)) must be one of: $(CROSS_TARGETS))

TARGET_TESTS := $(addprefix test-cross-,$(CROSS_TARGETS))
.PHONY: cross-libraries $(TARGET_TESTS)

test-cross: $(TARGET_TESTS) test-layouts test-posix

# What the targets share is made first and by one job, so that their tests can run in parallel. They
# share apt's lock, the toolchain and the lock on Cargo's target directory.
install-cross-packages:
	for target in $(CROSS_TARGETS); do $(MAKE) $@ TARGET=$$target || exit; done

cross-libraries: install-cross-packages $(ZIG_VENV)/.installed
	for target in $(CROSS_TARGETS); do $(MAKE) cross TARGET=$$target || exit; done

$(TARGET_TESTS): test-cross-%: cross-libraries $(TOOLS)
	$(MAKE) test-cross TARGET=$*
else

CROSS_BUILD := $(BUILD)/$(TARGET)
CROSS_LIB_DIR := $(CROSS_BUILD)/lib
CROSS_TARGET_DIR := target/cross
CROSS_OUTPUT := $(CROSS_TARGET_DIR)/$(TARGET)/release
CROSS_INSTALLED := $(CROSS_BUILD)/.installed
CROSS_COMPILED := $(CROSS_BUILD)/.compiled
CROSS_TESTS := $(CROSS_BUILD)/tests

include mk/targets/$(TARGET).mk

CROSS_ENVIRONMENT = $(if $(CROSS_USES_ZIG), \
	PATH="$(ZIG_VENV)/bin:$$PATH" CARGO_DRIVER=cargo-zigbuild, \
	CARGO_TARGET_$(shell echo $(TARGET) | tr a-z- A-Z_)_LINKER=$(CROSS_CC))

cross: $(CROSS_LIBRARIES)

install-cross-packages:
	packaging/install-debian-packages.sh $(CROSS_PACKAGES) $(CROSS_TEST_PACKAGES)

$(CROSS_INSTALLED): $(if $(CROSS_USES_ZIG),$(ZIG_VENV)/.installed)
	packaging/install-debian-packages.sh $(CROSS_PACKAGES)
	mkdir -p $(CROSS_LIB_DIR)
	touch $@

$(CROSS_COMPILED): $(LIBRARY_SOURCES) $(CROSS_INSTALLED)
	$(CROSS_ENVIRONMENT) packaging/cross-cargo.sh rustc --release --locked --lib \
		--crate-type cdylib,staticlib --target $(TARGET) --target-dir $(CROSS_TARGET_DIR)
	touch $@

test-cross: cross
	packaging/install-debian-packages.sh $(CROSS_TEST_PACKAGES)
	$(CROSS_TEST_WRAPPER) $(MAKE) test-target

package: check-dist $(ZIG_VENV)/.installed
	PATH="$(ZIG_VENV)/bin:$$PATH" packaging/package.sh $(VERSION) $(TARGET) $(CROSS_ARCHIVE_SUFFIX) \
		$(CROSS_WHEEL_PLATFORM) $(firstword $(CROSS_LIBRARIES)) $(CROSS_BUILD)/dist

dist: package
	mkdir -p dist
	mv -v $(CROSS_BUILD)/dist/output/* dist/

check-dist: cross

endif
