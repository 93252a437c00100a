# The C++ header: tests under sanitizers, a build for each compiler and mode, and the examples.

CPP_BUILD := $(BUILD)/cpp
CPP_TESTS := bindings/cpp/tests
CPP_HEADERS := include/bobbin.h include/bobbin.hpp $(wildcard include/bobbin/*.hpp)
CPP_SANITIZE := -O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
CPP_OBJECTS := $(patsubst $(CPP_TESTS)/%.cpp,$(CPP_BUILD)/%.o,$(wildcard $(CPP_TESTS)/*.cpp))
CPP_TEST_HEADERS := $(CPP_TESTS)/harness.hpp $(HARNESS_HEADERS) $(CPP_HEADERS)
CPP_RUNNER := $(addprefix $(BUILD)/c/support/,runner.o linux/os.o linux/test_process.o)
CPP_BOOST := $(wildcard /usr/include/boost/asio.hpp)
CPP_EXAMPLES := $(patsubst examples/cpp/%.cpp,$(CPP_BUILD)/examples/%, \
	$(filter-out $(if $(CPP_BOOST),,%/asio_executor.cpp),$(wildcard examples/cpp/*.cpp)))

# Users compile the header with their own flags, so it is checked with additional warnings.
CPP_STRICT := -Wshadow -Wconversion -Wsign-conversion -Wold-style-cast -Wcast-qual -Wundef \
	-Wnon-virtual-dtor -Wzero-as-null-pointer-constant
CPP_MODES := c++17/exceptions c++17/no-exceptions c++20/exceptions c++20/no-exceptions
CPP_CLANG := $(shell command -v clang++)
CPP_MATRIX := $(foreach compiler,g++ $(notdir $(CPP_CLANG)),$(CPP_MODES:%=$(CPP_BUILD)/matrix/$(compiler)/%)) \
	$(CPP_BUILD)/msvc/17 $(CPP_BUILD)/msvc/20

TESTS += test-cpp test-cpp-programs
.PHONY: test-cpp test-cpp-programs

test-cpp: $(CPP_BUILD)/tests
	$< $(ONLY)

test-cpp-programs: $(CPP_MATRIX) $(CPP_EXAMPLES) $(CPP_BUILD)/unloadable.so $(SHARED)
	@test -n "$(CPP_CLANG)" || $(call missing,clang++)
	@test -n "$(CPP_BOOST)" || $(call missing,Boost)
	@passed=0 failed=0; \
	for program in $(CPP_MATRIX) $(CPP_EXAMPLES); do \
		if timeout 120 $$program >$$program.log 2>&1; then passed=$$((passed + 1)); \
		else failed=$$((failed + 1)); cat $$program.log; echo "FAILED $$program"; fi; \
	done; \
	echo "$$passed passed, $$failed failed"; test $$failed = 0

$(CPP_BUILD)/tests: $(CPP_OBJECTS) $(CPP_RUNNER) $(SHARED)
	$(CXX) $(CXX_FLAGS) $(CPP_SANITIZE) $(CPP_OBJECTS) $(CPP_RUNNER) -o $@ $(LINK_SHARED)

$(CPP_BUILD)/%.o: $(CPP_TESTS)/%.cpp $(CPP_TEST_HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(CXX_FLAGS) $(CPP_SANITIZE) -Itests/c/support -c $< -o $@

$(CPP_BUILD)/coroutines.o $(CPP_BUILD)/examples/coroutines: private CXX_FLAGS += -std=c++20

# The stem is COMPILER/STANDARD/MODE. The examples cover the warnings that need an optimizer.
$(CPP_BUILD)/matrix/%: $(wildcard $(CPP_TESTS)/matrix/*.cpp) $(CPP_HEADERS) | $(SHARED)
	@mkdir -p $(@D)
	$(firstword $(subst /, ,$*)) $(CXX_FLAGS) -std=$(notdir $(*D)) -f$(*F) -O0 -g0 $(CPP_STRICT) \
		$(filter %.cpp,$^) -o $@ $(LINK_SHARED)

# The same program with the header's code for compilers other than GCC and Clang.
$(CPP_BUILD)/msvc/%: $(CPP_TESTS)/imitate_msvc.sh $(wildcard $(CPP_TESTS)/matrix/*.cpp) $(CPP_HEADERS) | $(SHARED)
	@mkdir -p $(@D)
	$< $@.hpp $* $(CXX) $(CXX_FLAGS) -std=c++$*
	$(CXX) $(CXX_FLAGS) -std=c++$* -O0 -g0 -include $@.hpp $(filter %.cpp,$^) -o $@ $(LINK_SHARED)

# dlclose never unloads a plugin that has a GNU unique symbol, so the header must not emit one.
$(CPP_BUILD)/unloadable.so: $(CPP_TESTS)/matrix/main.cpp $(CPP_HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(CXX_FLAGS) -std=c++20 -O0 -g0 -shared -fPIC $< -o $@
	nm -DC $@ >$@.symbols
	! grep ' u ' $@.symbols

$(CPP_BUILD)/examples/%: examples/cpp/%.cpp $(CPP_HEADERS) | $(SHARED)
	@mkdir -p $(@D)
	$(CXX) $(CXX_FLAGS) $< -o $@ $(LINK_SHARED)
