CROSS_PACKAGES := g++-i686-linux-gnu
# A full path, as CMake passes it, so that test-target-cmake reuses Cargo's artifacts.
CROSS_PREFIX := /usr/bin/i686-linux-gnu-
CROSS_GLIBC_VERSION := 2.34
CROSS_ARCHIVE_SUFFIX := i686-linux-gnu
CROSS_WHEEL_PLATFORM := manylinux_2_34_i686

# The tests compare floating-point results, which x87 arithmetic computes with excess precision.
CROSS_TEST_FLAGS := -msse2 -mfpmath=sse
CROSS_RUNNER := /usr/i686-linux-gnu/lib/ld-linux.so.2 --library-path /usr/i686-linux-gnu/lib
CROSS_RUNNERS := "$(CROSS_RUNNER)"

include mk/targets/linux.mk

.PHONY: test-target-cmake
test-target: test-target-cmake

test-target-cmake: cross $(TOOLS)
	$(VENV)/bin/cmake -S tests/cross/cmake -B $(CROSS_TESTS)/cmake -DCMAKE_SYSTEM_NAME=Linux \
		-DCMAKE_C_COMPILER=$(CROSS_CC) -DBOBBIN_RUST_TARGET=$(TARGET) \
		-DBOBBIN_CARGO=$(abspath packaging/cross-cargo.sh) -DBOBBIN_CARGO_TARGET_DIR=$(abspath $(CROSS_TARGET_DIR))
	$(VENV)/bin/cmake --build $(CROSS_TESTS)/cmake
	$(CROSS_RUNNER) $(CROSS_TESTS)/cmake/with_bobbin
	$(CROSS_RUNNER) $(CROSS_TESTS)/cmake/with_static
