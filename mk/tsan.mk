# The C tests and a short soak against a core built with ThreadSanitizer, which reports a missing acquire or release
# even on a processor that would not reorder the accesses. It needs an unstable rustc flag, so
# `make test` omits it.

TSAN_BUILD := $(BUILD)/tsan

.PHONY: tsan-core

$(TSAN_BUILD)/%.o: %.c $(wildcard tests/c/*/*.h tests/soak/*.h) include/bobbin.h
	@mkdir -p $(@D)
	$(CC) $(HARNESS_FLAGS) -Itests/c/fixtures -Wno-unused-parameter -O0 -fsanitize=thread \
		-DWRAP_PTHREAD_CREATE -c $< -o $@

$(TSAN_BUILD)/libbobbin.a: $(LIBRARY_SOURCES)
	RUSTC_BOOTSTRAP=1 $(call build_with_assertions,staticlib,-Zsanitizer=thread -Cunsafe-allow-abi-mismatch=sanitizer)
	install -D -m 644 $(ASSERTIONS_OUTPUT)/libbobbin.a $@

$(TSAN_BUILD)/c-tests: $(patsubst %.c,$(TSAN_BUILD)/%.o,$(C_TEST_SOURCES) $(HARNESS_SOURCES))
$(TSAN_BUILD)/soak: $(SOAK_SOURCES:%.c=$(TSAN_BUILD)/%.o)
$(TSAN_BUILD)/soak: private TSAN_LINK := -Wl,--wrap=pthread_create

# The core's annotations for a host's ThreadSanitizer could hide a race. --wrap renames their weak
# references, which then stay null.
$(TSAN_BUILD)/c-tests $(TSAN_BUILD)/soak: $(TSAN_BUILD)/libbobbin.a
	$(CC) -pthread $(filter %.o,$^) $(filter %.a,$^) -o $@ $(TSAN_LINK) \
		-Wl,--wrap=__tsan_acquire,--wrap=__tsan_release \
		-Wl,--whole-archive $(RUST_LIBRARIES)/librustc-*_rt.tsan.a -Wl,--no-whole-archive -rdynamic -lm

# A pool joins an exited thread later, so a test that ends before its detached pool has been freed
# would be reported as leaking one. The soak checks for real leaks.
tsan-core: export TSAN_OPTIONS := halt_on_error=1 atexit_sleep_ms=0 allocator_may_return_null=1 \
	report_thread_leaks=0
tsan-core: $(TSAN_BUILD)/c-tests $(TSAN_BUILD)/soak
	$(TSAN_BUILD)/c-tests -j 4 $(CASES)
	$(TSAN_BUILD)/soak --seed 1 --lifetimes 10
