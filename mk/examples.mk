# The C and Rust examples, `make demo`, and the chart in docs/sizing.md.

DIR ?= /usr/include
C_EXAMPLES := $(addprefix $(BUILD)/examples/,checksum_tree file_sizes load_shedding mandelbrot \
	poll_loop wake_order)

$(BUILD)/examples/checksum_tree: examples/c/checksum_tree.c
$(BUILD)/examples/file_sizes: examples/c/file_sizes.c
$(BUILD)/examples/load_shedding: examples/c/load_shedding.c
$(BUILD)/examples/mandelbrot: examples/c/mandelbrot.c
$(BUILD)/examples/poll_loop: examples/c/poll_loop.c
$(BUILD)/examples/wake_order: $(wildcard examples/c/wake_order/*)

JXL_EXAMPLE := $(BUILD)/examples/jxl_encode
$(JXL_EXAMPLE): examples/c/jxl_encode.c
$(JXL_EXAMPLE): private EXAMPLE_LIBRARIES := -ljxl

GZIP_EXAMPLE := $(BUILD)/examples/parallel_gzip
$(GZIP_EXAMPLE): examples/c/parallel_gzip.c
$(GZIP_EXAMPLE): private EXAMPLE_LIBRARIES := -lz

$(C_EXAMPLES) $(JXL_EXAMPLE) $(GZIP_EXAMPLE): include/bobbin.h | $(SHARED)
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(filter %.c,$^) -o $@ $(LINK_SHARED) -lm $(EXAMPLE_LIBRARIES)

.PHONY: demo examples wake-order-chart test-examples
TESTS += test-examples

examples: $(C_EXAMPLES) $(SHARED)

# DIR is passed unexpanded through the environment, so neither make nor the shell interprets it.
demo: export DEMO_DIR := $(value DIR)
demo: $(BUILD)/examples/checksum_tree $(SHARED)
	@$< "$$DEMO_DIR"

wake-order-chart: $(BUILD)/examples/wake_order $(SHARED)
	$< docs/wake-order.svg

EXAMPLE_PYTEST = BUILD_DIR=$(abspath $(BUILD)) $(VENV)/bin/pytest -q
JXL_TEST := tests/examples/test_jxl_encode.py
GZIP_TEST := tests/examples/test_parallel_gzip.py

test-examples: examples $(TOOLS)
	$(EXAMPLE_PYTEST) tests/examples --ignore $(JXL_TEST) --ignore $(GZIP_TEST)

.PHONY: test-jxl-example test-gzip-example
TESTS += test-jxl-example test-gzip-example

find_header = $(shell $(CC) -E -include $(1) -x c /dev/null > /dev/null 2>&1 && echo found)

ifeq ($(call find_header,jxl/encode.h),found)
test-jxl-example: $(JXL_EXAMPLE) examples $(TOOLS)
	$(EXAMPLE_PYTEST) $(JXL_TEST)
else
test-jxl-example:
	@$(call missing,libjxl)
endif

ifeq ($(call find_header,zlib.h),found)
test-gzip-example: $(GZIP_EXAMPLE) $(SHARED) $(TOOLS)
	$(EXAMPLE_PYTEST) $(GZIP_TEST)
else
test-gzip-example:
	@$(call missing,zlib)
endif

.PHONY: test-rust-examples
TESTS += test-rust-examples

RUST_EXAMPLE = $(CARGO) run --quiet --locked --example

test-rust-examples:
	test "$$($(RUST_EXAMPLE) primes)" = "78498 primes below 1000000"
	test "$$($(RUST_EXAMPLE) word_count Makefile)" = "$$(wc -w Makefile)"
	test "$$($(RUST_EXAMPLE) tokio_offload 2>/dev/null)" = "77031 takes 350 steps"
	@echo "3 passed, 0 failed"
