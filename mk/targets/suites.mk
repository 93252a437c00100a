# Builds and runs the C suite, the C++ suite and a short soak for any target. The including file sets:
#   CROSS_CC, CROSS_CXX      the compilers
#   CROSS_TEST_FLAGS         extra compiler flags
#   CROSS_LINK               the linker flags, including the library
#   CROSS_OS                 linux or windows, the subdirectory of the tests' system-specific code
#   CROSS_RUNNERS            a list of quoted command prefixes, each of which runs the programs once
#   CROSS_EXECUTABLE_SUFFIX  the suffix of a program's file name

CROSS_C_TESTS := $(CROSS_TESTS)/c-tests$(CROSS_EXECUTABLE_SUFFIX)
CROSS_CPP_TESTS := $(CROSS_TESTS)/cpp-tests$(CROSS_EXECUTABLE_SUFFIX)
CROSS_SOAK := $(CROSS_TESTS)/soak$(CROSS_EXECUTABLE_SUFFIX)
# Returns the objects of the C files in the directories $(1) and in their $(CROSS_OS) subdirectories.
get_cross_objects = $(patsubst %,$(CROSS_TESTS)/%.o,$(wildcard $(1:=/*.c) $(1:=/$(CROSS_OS)/*.c)))
CROSS_SUPPORT := $(call get_cross_objects,tests/c/support)

$(CROSS_TESTS)/%.c.o: %.c $(wildcard tests/c/*/*.h tests/c/*/*/*.h tests/soak/*.h) \
		include/bobbin.h | $(CROSS_INSTALLED)
	@mkdir -p $(@D)
	$(CROSS_CC) $(C_FLAGS) -O1 -g0 -Wno-unused-parameter -iquote tests/c/support -iquote tests/c/fixtures \
		$(CROSS_TEST_FLAGS) -c $< -o $@

$(CROSS_TESTS)/%.cpp.o: %.cpp $(CPP_TEST_HEADERS) | $(CROSS_INSTALLED)
	@mkdir -p $(@D)
	$(CROSS_CXX) $(CXX_FLAGS) $(if $(findstring coroutines,$<),-std=c++20) -O0 -g0 -iquote tests/c/support \
		$(CROSS_TEST_FLAGS) -c $< -o $@

$(CROSS_C_TESTS): $(call get_cross_objects,tests/c tests/c/fixtures) $(CROSS_SUPPORT)
$(CROSS_SOAK): $(call get_cross_objects,tests/soak) $(filter-out %/runner.c.o %/test_process.c.o,$(CROSS_SUPPORT))
$(CROSS_C_TESTS) $(CROSS_SOAK): | $(CROSS_LIBRARIES)
	$(CROSS_CC) $^ -o $@ $(CROSS_LINK)

$(CROSS_CPP_TESTS): $(patsubst %,$(CROSS_TESTS)/%.o,$(wildcard $(CPP_TESTS)/*.cpp) tests/cross/allocation_hooks.cpp) \
		$(filter-out %/harness.c.o %/sync.c.o,$(CROSS_SUPPORT)) | $(CROSS_LIBRARIES)
	$(CROSS_CXX) $^ -o $@ $(CROSS_LINK)

.PHONY: test-target-c test-target-cpp test-target-soak
test-target: test-target-c test-target-cpp test-target-soak

# Under wine on a loaded machine, the tests that start thousands of threads take minutes.
test-target-c: ARGUMENTS = -j 4 $(if $(filter windows,$(CROSS_OS)),-t 600) $(CASES)
test-target-c: $(CROSS_C_TESTS)
test-target-cpp: $(CROSS_CPP_TESTS)
test-target-soak: ARGUMENTS = --seed 1 --lifetimes 10
test-target-soak: $(CROSS_SOAK)
test-target-c test-target-cpp test-target-soak:
	for runner in $(CROSS_RUNNERS); do echo "$$runner $^"; $$runner $^ $(ARGUMENTS) || exit; done
