# The static archive, installation, the release archive and the ABI record.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

STATIC := $(LIB_DIR)/libbobbin.a
VERSION = $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml | head -n 1)
MIN_GLIBC_VERSION := 2.17
PYTEST_WITH_SUMMARY := $(VENV)/bin/python -m pytest --quiet -rfEs -p tests.install.summary

.PHONY: install uninstall dist abi-record test-abi test-install
TESTS += test-abi test-install

all: $(STATIC)

# The rule for $(SHARED) also builds Cargo's static archive.
$(STATIC): $(SHARED) packaging/localize-symbols.sh
	packaging/localize-symbols.sh target/release/libbobbin.a $@

# Paths are passed as environment variables, so the shell does not split or expand them.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export LIBDIR := $(LIBDIR)
install uninstall: export INCLUDEDIR := $(INCLUDEDIR)
install uninstall: export DESTDIR := $(DESTDIR)
install: $(SHARED) $(STATIC)
install uninstall:
	@VERSION=$(VERSION) TARGET= packaging/install.sh $@ $(LIB_DIR)

# With a TARGET, the rule is in cross.mk.
ifeq ($(TARGET),)
dist: $(ZIG_VENV)/.installed
	PATH="$(ZIG_VENV)/bin:$$PATH" packaging/dist.sh $(VERSION) $(MIN_GLIBC_VERSION) $(BUILD)/dist
endif

abi-record: $(TOOLS)
	$(VENV)/bin/python tests/abi/record.py include/bobbin.h tests/abi/record.txt

test-abi: $(SHARED) $(STATIC) $(TOOLS)
	$(PYTEST_WITH_SUMMARY) tests/abi

test-install: $(SHARED) $(STATIC) $(TOOLS)
	PATH="$(abspath $(VENV))/bin:$$PATH" $(PYTEST_WITH_SUMMARY) tests/install
