# Compares bobbin with the JDK's ThreadPoolExecutor:
# `make test-oracle SCENARIOS=10000 FIRST_SCENARIO=1`.

SCENARIOS ?= 300
FIRST_SCENARIO ?= 1

$(BUILD)/oracle/replay: $(wildcard tests/oracle/*.[ch]) $(addprefix $(BUILD)/c/support/,harness.o sync.o linux/os.o) | $(SHARED)
	@mkdir -p $(@D)
	$(CC) $(HARNESS_FLAGS) $(filter-out %.h,$^) -o $@ $(LINK_SHARED)

$(BUILD)/oracle/classes/Oracle.class: $(wildcard tests/oracle/*.java)
	javac -Xlint:all -Werror -d $(@D) $^

.PHONY: test-oracle
TESTS += test-oracle

ifeq ($(shell command -v javac),)
test-oracle:
	@$(call missing,a JDK)
else
test-oracle: $(BUILD)/oracle/replay $(BUILD)/oracle/classes/Oracle.class $(SHARED)
	tests/oracle/compare.sh $(BUILD)/oracle $(FIRST_SCENARIO) $(SCENARIOS)
endif
