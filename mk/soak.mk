# One program is both the seeded property test and the soak.
#   make soak SECONDS=600            against a library with random delays at its race windows
#   make soak TASKS=500000000        until that many tasks have finished
#   make soak LIBRARY=plain SEED=7   against the release library, from a given seed
#   make soak THROUGHPUT_PERCENT=0   with only mixed phases, for more races per second

SOAK_SOURCES := $(wildcard tests/soak/*.c tests/soak/linux/*.c) \
	$(addprefix tests/c/support/,harness.c sync.c linux/os.c)
SOAK_INPUTS = $(SOAK_SOURCES) $(wildcard tests/soak/*.h) $(HARNESS_HEADERS)
SOAK_LIBRARY_chaos := $(BUILD)/soak/chaos/libbobbin.so.0
SOAK_LIBRARY_plain := $(SHARED)
SOAK_LIBRARY := $(SOAK_LIBRARY_$(or $(LIBRARY),chaos))

# The release library depends on every source file, so it serves as the prerequisite.
$(SOAK_LIBRARY_chaos): $(SHARED)
	RUSTFLAGS="--cfg bobbin_chaos" $(CARGO) rustc --release --locked --lib --crate-type cdylib --target-dir target/chaos
	install -D target/chaos/release/libbobbin.so $@

# --enable-new-dtags emits DT_RUNPATH, so LD_LIBRARY_PATH can select the library.
$(BUILD)/soak/soak $(BUILD)/soak/soak-asan: $(SOAK_INPUTS) | $(SHARED)
	@mkdir -p $(@D)
	$(CC) $(HARNESS_FLAGS) $(SOAK_FLAGS) $(SOAK_SOURCES) -o $@ $(LINK_SHARED) -Wl,--enable-new-dtags -ldl

$(BUILD)/soak/soak-asan: SOAK_FLAGS := -O1 -fsanitize=address

$(BUILD)/soak/fault_injector.so: tests/soak/fault_injector/fault_injector.c include/bobbin.h
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) -shared -fPIC $< -o $@ -ldl

.PHONY: soak test-soak test-soak-leaks test-soak-fault-injection
TESTS += test-soak test-soak-leaks test-soak-fault-injection

soak: $(BUILD)/soak/soak $(SOAK_LIBRARY)
	$(if $(SOAK_LIBRARY),,$(error LIBRARY must be chaos or plain))
	LD_LIBRARY_PATH=$(dir $(SOAK_LIBRARY)) $< --seconds $(or $(SECONDS),$(if $(TASKS),0,60)) \
		$(if $(TASKS),--tasks $(TASKS)) $(if $(SEED),--seed $(SEED)) \
		$(if $(THROUGHPUT_PERCENT),--throughput-percent $(THROUGHPUT_PERCENT))

test-soak: $(BUILD)/soak/soak $(SHARED) $(SOAK_LIBRARY_chaos)
	$< --seed 1 --lifetimes 50
	LD_LIBRARY_PATH=$(dir $(SOAK_LIBRARY_chaos)) $< --seed 1000 --lifetimes 30

test-soak-leaks: $(BUILD)/soak/soak-asan $(SHARED)
	$< --seed 2000 --lifetimes 30

test-soak-fault-injection: $(BUILD)/soak/soak $(BUILD)/soak/fault_injector.so $(SHARED)
	tests/soak/check_fault_injection.sh $< $(BUILD)/soak/fault_injector.so
