# Each file in mk/ owns one area, and adds its checks to TESTS and LINTS.

CARGO ?= cargo
PYTHON ?= python3
BUILD := build
LIB_DIR := $(BUILD)/lib
SHARED := $(LIB_DIR)/libbobbin.so.0
LIBRARY_SOURCES := Cargo.toml Cargo.lock build.rs $(shell find src -name '*.rs')
VENV := $(BUILD)/venv
TOOLS := $(VENV)/.installed

WARNINGS := -Wall -Wextra -Wpedantic -Werror
C_FLAGS := -std=c11 -D_GNU_SOURCE -O2 -g -pthread -Iinclude $(WARNINGS)
CXX_FLAGS := -std=c++17 -O2 -g -pthread -Iinclude $(WARNINGS)
LINK_SHARED := -L$(LIB_DIR) -lbobbin -Wl,-rpath,$(abspath $(LIB_DIR))

# $(call missing,NAME) skips a check whose optional tool NAME is not installed. In CI it fails.
missing = { echo "SKIPPED $@: $(1) is not installed"; test -z "$$CI"; }

TESTS :=
LINTS :=

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all test lint clean

all: $(SHARED)

# `cargo build` would also build an rlib, which disables link-time optimisation.
$(SHARED): $(LIBRARY_SOURCES)
	$(CARGO) rustc --release --locked --lib --crate-type cdylib,staticlib
	install -D target/release/libbobbin.so $@
	ln -sf libbobbin.so.0 $(LIB_DIR)/libbobbin.so

$(TOOLS): $(wildcard mk/requirements/*.txt)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet $(addprefix -r ,$^)
	touch $@

include $(sort $(wildcard mk/*.mk))

lint: $(LINTS)
test: lint $(TESTS)

clean:
	rm -rf $(BUILD) target dist
