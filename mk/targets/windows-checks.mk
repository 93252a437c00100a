# The checks that only Windows has: tests/windows, the CMake routes, and clippy on the back end.

WINDOWS_TESTS := $(CROSS_TESTS)/windows
WINDOWS_API_OBJECTS := $(call get_cross_objects,tests/windows/api) $(CROSS_SUPPORT)
WINDOWS_LINK_STATIC := $(CROSS_LIB_DIR)/libbobbin.a -lntdll -luserenv -lws2_32 -ldbghelp
WINDOWS_COMPILE = mkdir -p $(@D) && $(CROSS_CC) $(C_FLAGS) -g0 -Wno-unused-parameter $< -o $@

.PHONY: test-target-windows test-target-cmake test-target-package lint-target
test-target: test-target-windows test-target-cmake test-target-package lint-target

$(WINDOWS_TESTS)/plugin-shared.dll: tests/windows/plugin.c tests/windows/loader/plugin.h $(CROSS_LIBRARIES)
	$(WINDOWS_COMPILE) -shared -L$(CROSS_LIB_DIR) -lbobbin

$(WINDOWS_TESTS)/plugin-static.dll: tests/windows/plugin.c tests/windows/loader/plugin.h $(CROSS_LIBRARIES)
	$(WINDOWS_COMPILE) -shared $(WINDOWS_LINK_STATIC)

$(WINDOWS_TESTS)/exit-program.exe: tests/windows/exit_program.c tests/windows/loader/plugin.h | $(CROSS_INSTALLED)
	$(WINDOWS_COMPILE)

$(call get_cross_objects,tests/windows/loader): tests/windows/loader/plugin.h

$(WINDOWS_TESTS)/loader.exe: $(call get_cross_objects,tests/windows/loader) $(filter-out %/harness.c.o,$(CROSS_SUPPORT)) \
		| $(addprefix $(WINDOWS_TESTS)/,plugin-shared.dll plugin-static.dll exit-program.exe)
	$(CROSS_CC) $^ -o $@ $(CROSS_LINK)

$(WINDOWS_TESTS)/api-shared.exe: $(WINDOWS_API_OBJECTS) | $(CROSS_LIBRARIES)
	mkdir -p $(@D)
	$(CROSS_CC) $^ -o $@ $(CROSS_LINK)

$(WINDOWS_TESTS)/api-static.exe: $(WINDOWS_API_OBJECTS) $(CROSS_LIBRARIES)
	mkdir -p $(@D)
	$(CROSS_CC) -static $(WINDOWS_API_OBJECTS) -o $@ $(WINDOWS_LINK_STATIC) -pthread -lsynchronization

test-target-windows: $(addprefix $(WINDOWS_TESTS)/,api-shared.exe api-static.exe loader.exe) | $(WINE_READY)
	for program in $^; do echo $$program; $(WINE) $$program -j 2 $(CASES) || exit; done

# $(call test_cmake_project,DIRECTORY,OPTIONS) builds tests/cross/cmake there, and runs its programs.
define test_cmake_project
$(VENV)/bin/cmake -S tests/cross/cmake -B $(1) -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_C_COMPILER=$(CROSS_CC) $(2)
$(VENV)/bin/cmake --build $(1)
$(WINE) $(1)/with_bobbin.exe
$(WINE) $(1)/with_static.exe
endef

test-target-cmake: cross $(TOOLS) | $(WINE_READY)
	$(call test_cmake_project,$(CROSS_TESTS)/cmake,-DBOBBIN_CARGO=$(abspath packaging/cross-cargo.sh) \
		-DBOBBIN_CARGO_TARGET_DIR=$(abspath $(CROSS_TARGET_DIR)))

# Uses the release archive through its CMake package, and through its import library for MSVC.
test-target-package: ROOT = $(abspath $(CROSS_BUILD)/dist/bobbin-$(VERSION)-$(CROSS_ARCHIVE_SUFFIX))
test-target-package: package $(TOOLS) | $(WINE_READY)
	$(call test_cmake_project,$(CROSS_TESTS)/package,-Dbobbin_DIR=$(ROOT)/lib/cmake/bobbin)
	$(CROSS_CC) -I$(ROOT)/include tests/install/consumer.c $(ROOT)/lib/bobbin.dll.lib -pthread \
		-o $(CROSS_TESTS)/package/with_msvc_import_library.exe
	$(WINE) $(CROSS_TESTS)/package/with_msvc_import_library.exe

# This is also the type check of the MSVC target, whose linker does not run here.
lint-target: $(CROSS_COMPILED)
	for target in $(TARGET) x86_64-pc-windows-msvc; do \
		CARGO_DRIVER=cargo-clippy COMPILER_FLAGS="-Dwarnings -Aunused-features" packaging/cross-cargo.sh \
			clippy --locked --lib --target $$target --target-dir $(CROSS_TARGET_DIR)-lint || exit; \
	done
