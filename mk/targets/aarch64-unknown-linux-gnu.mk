CROSS_PACKAGES := g++-aarch64-linux-gnu
CROSS_PREFIX := aarch64-linux-gnu-
CROSS_GLIBC_VERSION := 2.34
CROSS_ARCHIVE_SUFFIX := aarch64-linux-gnu
CROSS_WHEEL_PLATFORM := manylinux_2_34_aarch64

CROSS_TEST_PACKAGES := qemu-user
CROSS_TEST_FLAGS := -DUNDER_QEMU -DWRAP_PTHREAD_CREATE
# With large pages, qemu leaves the end of the dynamic loader's last page unmapped, and the loader uses it.
CROSS_LINK := -static
PAGE_SIZES ?= 4096 16384 65536
CROSS_RUNNERS := $(foreach size,$(PAGE_SIZES),"qemu-aarch64 -p $(size)")

include mk/targets/linux.mk

$(CROSS_SOAK): private CROSS_LINK += -Wl,--wrap=pthread_create

.PHONY: test-target-shared
test-target: test-target-shared

test-target-shared: $(CROSS_LIBRARIES)
	mkdir -p $(CROSS_TESTS)
	$(CROSS_CC) $(WARNINGS) -Iinclude tests/install/consumer.c -o $(CROSS_TESTS)/consumer \
		$(filter-out -static,$(CROSS_LINK))
	timeout 120 qemu-aarch64 -L /usr/aarch64-linux-gnu $(CROSS_TESTS)/consumer
