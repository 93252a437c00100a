# Interaction with the host process: fork, unloading, signals, resource limits, invalid arguments,
# sanitizers and Valgrind.

HOST := $(BUILD)/host
HOST_FLAGS := $(HARNESS_FLAGS) -Itests/host/support
HOST_HEADERS := $(HARNESS_HEADERS) $(wildcard tests/host/*/*.h)
HOST_SUPPORT := $(patsubst tests/host/%.c,$(HOST)/%.o,$(wildcard tests/host/support/*.c))
HOST_CASES := $(patsubst tests/host/%.c,$(HOST)/%.o,$(wildcard tests/host/*.c))
HOST_PLUGINS := $(foreach version,1 2,$(HOST)/shared_plugin_$(version).so \
	$(HOST)/static_plugin_$(version).so)
CHECKED_CLIENT := tests/host/checkers/client.c $(HARNESS_SOURCES) \
	$(addprefix tests/host/support/,pools.c process.c smoke_test.c)
RUN_CHECKER := tests/host/checkers/run.sh

HOST_TESTS := $(addprefix test-host-,cases allocation unload exports example tsan asan valgrind)
.PHONY: test-host $(HOST_TESTS) lint-host example-plugin asan-core
TESTS += test-host
LINTS += lint-host
test-host: $(HOST_TESTS)

$(HOST)/%.o: tests/host/%.c $(HOST_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(HOST_FLAGS) -c $< -o $@

$(HOST)/cases: $(filter-out %/large_tls.o,$(HOST_CASES))
$(HOST)/large_tls: $(HOST)/large_tls.o
$(HOST)/client: $(HOST)/checkers/client.o
$(HOST)/allocation_failures: $(addprefix $(HOST)/allocator/,allocation_failures.o failing_allocator.o)
$(addprefix $(HOST)/,cases large_tls client allocation_failures): $(HOST_SUPPORT) $(HARNESS) | $(SHARED)
	$(CC) -pthread $^ -o $@ $(LINK_SHARED)

test-host-cases: $(HOST)/cases $(HOST)/large_tls
	$(HOST)/cases -j 2
	$(HOST)/large_tls

test-host-allocation: $(HOST)/allocation_failures
	$< -j 2

PLUGIN_BUILD = $(CC) $(HOST_FLAGS) -DPLUGIN_VERSION=$* -fPIC -shared $< -o $@

$(HOST)/shared_plugin_%.so: tests/host/unload/plugin.c $(HOST_HEADERS) | $(SHARED)
	@mkdir -p $(@D)
	$(PLUGIN_BUILD) $(LINK_SHARED)

$(HOST)/static_plugin_%.so: tests/host/unload/plugin.c $(HOST_HEADERS) $(LIB_DIR)/libbobbin.a
	@mkdir -p $(@D)
	$(PLUGIN_BUILD) $(LIB_DIR)/libbobbin.a -Wl,--exclude-libs,libbobbin.a

# -rdynamic exports the test runner's functions to the plugins.
$(HOST)/unloader: $(HOST)/unload/unload.o $(HOST)/support/process.o \
		$(filter-out %/harness.o,$(HARNESS))
	$(CC) -pthread -rdynamic $^ -o $@ -Wl,-rpath,'$$ORIGIN'

# mallinfo2 counts blocks in malloc's per-thread cache as in use, which would look like a leak.
test-host-unload: $(HOST)/unloader $(HOST_PLUGINS)
	GLIBC_TUNABLES=glibc.malloc.tcache_count=0 $< -j 2

test-host-exports: $(SHARED)
	$(PYTHON) tests/host/check_exports.py

lint-host: $(TOOLS)
	$(VENV)/bin/mypy --cache-dir $(HOST)/mypy tests/host/check_exports.py

$(HOST)/example/primes.so: examples/c/plugin/plugin.c examples/c/plugin/plugin.h $(SHARED)
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) -fPIC -shared $< -o $@ $(LINK_SHARED)

$(HOST)/example/host: examples/c/plugin/host.c examples/c/plugin/plugin.h
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $< -o $@ -ldl

example-plugin: $(HOST)/example/host $(HOST)/example/primes.so
	$^

test-host-example: $(HOST)/example/host $(HOST)/example/primes.so
	$^ > $(HOST)/example/output.txt
	diff tests/host/plugin_example.txt $(HOST)/example/output.txt
	@echo "1 passed, 0 failed"

$(HOST)/client-%: $(CHECKED_CLIENT) $(HOST_HEADERS) | $(SHARED)
	@mkdir -p $(@D)
	$(CC) $(HOST_FLAGS) -O1 -fsanitize=$* $(CHECKED_CLIENT) -o $@ $(LINK_SHARED)

test-host-tsan: $(HOST)/client-thread
	TSAN_OPTIONS="suppressions=packaging/tsan.supp atexit_sleep_ms=0" \
		$(RUN_CHECKER) injected_data_race "data race" $<

test-host-asan: $(HOST)/client-address
	$(RUN_CHECKER) injected_use_after_free heap-use-after-free $<

test-host-valgrind: $(HOST)/client
	if command -v valgrind > /dev/null; then \
		$(RUN_CHECKER) injected_use_after_free "Invalid read" \
			valgrind -q --error-exitcode=1 --leak-check=full --fair-sched=yes $<; \
	else $(call missing,valgrind); fi

# Runs the C tests against a core built with AddressSanitizer. This needs an unstable rustc flag, so
# `make test` omits it. The sanitizer quarantines freed memory and moves locals off the stack, so
# tests that measure memory or stack use are excluded.
MEMORY_MEASURING_TESTS := ^resources\.|^slab_allocator\.|^composition_scale\.|memory_is_bounded|before_stack_overflow

asan-core: $(C_TEST_OBJECTS) $(HARNESS) $(HOST)/checkers/exit_thread.o
	RUSTFLAGS=-Zsanitizer=address CARGO_PROFILE_RELEASE_DEBUG=1 CARGO_PROFILE_RELEASE_LTO=false \
		RUSTC_BOOTSTRAP=1 $(CARGO) rustc --release --locked --lib --crate-type staticlib \
		--target $(RUST_TARGET) --target-dir target/asan
	@mkdir -p $(HOST)
	$(CC) -pthread $^ -o $(HOST)/asan-core target/asan/$(RUST_TARGET)/release/libbobbin.a \
		-Wl,--whole-archive $(RUST_LIBRARIES)/librustc-*_rt.asan.a -Wl,--no-whole-archive \
		-Wl,--wrap=pthread_exit -rdynamic -lm
	ASAN_OPTIONS=allocator_may_return_null=1 $(HOST)/asan-core -j 4 \
		$$($(HOST)/asan-core -l | grep -Ev '$(MEMORY_MEASURING_TESTS)')
