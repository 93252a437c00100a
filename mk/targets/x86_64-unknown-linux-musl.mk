CROSS_USES_ZIG := yes
CROSS_CC := $(ZIG) cc -target x86_64-linux-musl -dynamic
CROSS_CXX := $(ZIG) c++ -target x86_64-linux-musl -dynamic
CROSS_ARCHIVE_SUFFIX := x86_64-linux-musl
CROSS_WHEEL_PLATFORM := musllinux_1_2_x86_64

CROSS_TEST_PACKAGES := musl
# zig passes its linking option to each compilation, and by default traps on undefined behaviour.
CROSS_TEST_FLAGS := -Wno-unused-command-line-argument -fno-sanitize=undefined
CROSS_RUNNERS := ""

include mk/targets/linux.mk
