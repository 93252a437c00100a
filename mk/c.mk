# The C tests. Other areas link $(HARNESS), which supplies main, and compile with $(HARNESS_FLAGS).

HARNESS_SOURCES := $(wildcard tests/c/support/*.c tests/c/support/linux/*.c)
HARNESS_HEADERS := $(wildcard tests/c/support/*.h) include/bobbin.h
HARNESS_FLAGS := $(C_FLAGS) -Itests/c/support
HARNESS := $(HARNESS_SOURCES:tests/c/%.c=$(BUILD)/c/%.o)

$(BUILD)/c/%.o: tests/c/%.c $(HARNESS_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(HARNESS_FLAGS) -c $< -o $@

C_TEST_SOURCES := $(wildcard tests/c/*.c tests/c/fixtures/*.c tests/c/fixtures/linux/*.c)
C_TEST_OBJECTS := $(C_TEST_SOURCES:tests/c/%.c=$(BUILD)/c/%.o)

# Most callbacks in these tests ignore some of their parameters.
$(C_TEST_OBJECTS): HARNESS_FLAGS += -Itests/c/fixtures -Wno-unused-parameter -O1
$(C_TEST_OBJECTS): $(wildcard tests/c/fixtures/*.h)

$(BUILD)/c/tests: $(C_TEST_OBJECTS) $(HARNESS) | $(SHARED)
	$(CC) -pthread $^ -o $@ $(LINK_SHARED) -lm

$(BUILD)/c/print_metrics: tests/c/prometheus/print_metrics.c include/bobbin.h | $(SHARED)
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) -Wno-unused-parameter $< -o $@ $(LINK_SHARED)

.PHONY: test-c test-prometheus
TESTS += test-c test-prometheus

# The tests mostly sleep, so the job count exceeds the core count.
# `make test-c CASES="groups cancel.interrupt"` runs a subset; `build/c/tests -h` lists the options.
test-c: $(BUILD)/c/tests $(SHARED)
	$< -j 4 $(CASES)

test-prometheus: $(BUILD)/c/print_metrics $(SHARED) $(TOOLS)
	PRINT_METRICS=$< $(VENV)/bin/pytest -q tests/c/prometheus
