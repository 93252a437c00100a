CROSS_PACKAGES := g++-mingw-w64-x86-64-posix
CROSS_CC := /usr/bin/x86_64-w64-mingw32-gcc-posix
CROSS_CXX := /usr/bin/x86_64-w64-mingw32-g++-posix
CROSS_LIBRARIES := $(addprefix $(CROSS_LIB_DIR)/,bobbin.dll libbobbin.dll.a libbobbin.a)
CROSS_ARCHIVE_SUFFIX := x86_64-windows-gnu
CROSS_WHEEL_PLATFORM := win_amd64

WINE := $(abspath tests/windows/wine.sh)
WINE_PREFIX := $(abspath $(CROSS_BUILD)/wine)
WINE_READY := $(WINE_PREFIX)/.installed
# Without the preloader, the randomized heap overlaps a fixed address in one of 8,000 process starts.
CROSS_TEST_PACKAGES := wine wine64 wine64-preloader
CROSS_EXECUTABLE_SUFFIX := .exe
CROSS_OS := windows
CROSS_TEST_FLAGS := -D_WIN32_WINNT=0x0A00 -DWIN32_LEAN_AND_MEAN
CROSS_LINK := -L$(CROSS_LIB_DIR) -lbobbin -pthread -lntdll -lsynchronization
CROSS_TEST_WRAPPER := tests/windows/with-wineserver.sh $(WINE_PREFIX)
CROSS_RUNNERS := "$(WINE)"

$(CROSS_LIBRARIES): $(CROSS_COMPILED)
	cp $(CROSS_OUTPUT)/$(@F) $@

# MSVC's linker does not reliably accept GNU import libraries, so the archive has one of each kind.
check-dist: $(CROSS_LIB_DIR)/bobbin.dll.lib
$(CROSS_LIB_DIR)/bobbin.dll.lib: $(CROSS_LIB_DIR)/libbobbin.dll.a $(ZIG_VENV)/.installed
	{ echo EXPORTS; x86_64-w64-mingw32-nm $< | sed -n 's/.* T \(bobbin_.*\)/\1/p'; } >$(CROSS_BUILD)/bobbin.def
	$(ZIG) dlltool -m i386:x86-64 -D bobbin.dll -d $(CROSS_BUILD)/bobbin.def -l $@

.PHONY: wine-prefix
wine-prefix test-cross: $(WINE_READY)

$(WINE_READY): tests/windows/bcryptprimitives.c | $(CROSS_INSTALLED)
	packaging/install-debian-packages.sh $(CROSS_TEST_PACKAGES)
	mkdir -p $(CROSS_BUILD)/runtime
	for name in libwinpthread-1 libgcc_s_seh-1 libstdc++-6; do \
		ln -sf "$$($(CROSS_CXX) -print-file-name=$$name.dll)" $(CROSS_BUILD)/runtime || exit; \
	done
	$(WINE) wineboot --init >$(CROSS_BUILD)/wineboot.log 2>&1
	$(CROSS_CC) $(WARNINGS) -shared $< -o $(WINE_PREFIX)/drive_c/windows/system32/bcryptprimitives.dll
	touch $@

include mk/targets/suites.mk
test-target-c test-target-cpp test-target-soak: | $(WINE_READY)
include mk/targets/windows-checks.mk
include mk/targets/windows-python.mk
