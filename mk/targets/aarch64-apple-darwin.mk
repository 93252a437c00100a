# The oldest macOS that has os_sync_wait_on_address.
export MACOSX_DEPLOYMENT_TARGET := 14.4

CROSS_USES_ZIG := yes
CROSS_CC := $(ZIG) cc -target aarch64-macos.$(MACOSX_DEPLOYMENT_TARGET)
CROSS_CXX := $(ZIG) c++ -target aarch64-macos.$(MACOSX_DEPLOYMENT_TARGET)
CROSS_LIBRARIES := $(CROSS_LIB_DIR)/libbobbin.0.dylib $(CROSS_LIB_DIR)/libbobbin.a
CROSS_ARCHIVE_SUFFIX := aarch64-macos
# A tag names a major version, and must not admit 14.0.
CROSS_WHEEL_PLATFORM := macosx_15_0_arm64

$(CROSS_LIB_DIR)/libbobbin.0.dylib: $(CROSS_COMPILED)
	install $(CROSS_OUTPUT)/libbobbin.dylib $@
	ln -sf libbobbin.0.dylib $(@D)/libbobbin.dylib

$(CROSS_LIB_DIR)/libbobbin.a: $(CROSS_COMPILED)
	cp $(CROSS_OUTPUT)/libbobbin.a $@

# Linux cannot run these programs. Each must record the dynamic library's install name.
test-target: $(CROSS_LIBRARIES)
	mkdir -p $(CROSS_TESTS)
	$(CROSS_CC) $(WARNINGS) -Iinclude tests/install/consumer.c $(CROSS_LIB_DIR)/libbobbin.a -o $(CROSS_TESTS)/c-static
	$(CROSS_CC) $(WARNINGS) -Iinclude tests/install/consumer.c -L$(CROSS_LIB_DIR) -lbobbin -o $(CROSS_TESTS)/c
	grep -qF @rpath/libbobbin.0.dylib $(CROSS_TESTS)/c
	$(CROSS_CXX) $(WARNINGS) -std=c++17 -Iinclude tests/install/consumer.cpp -L$(CROSS_LIB_DIR) -lbobbin -o $(CROSS_TESTS)/cpp
	grep -qF @rpath/libbobbin.0.dylib $(CROSS_TESTS)/cpp
