# The C tests against a core built with `--cfg bobbin_posix`, which runs on Linux the plain POSIX code
# that macOS uses.

.PHONY: test-posix

$(BUILD)/posix/libbobbin.so.0: $(LIBRARY_SOURCES)
	$(call build_with_assertions,cdylib,--cfg bobbin_posix)
	install -D $(ASSERTIONS_OUTPUT)/libbobbin.so $@

test-posix: $(BUILD)/posix/libbobbin.so.0 $(BUILD)/c/tests
	LD_PRELOAD=$(abspath $<) $(BUILD)/c/tests -j 4 $(CASES)
