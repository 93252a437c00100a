# Builds and runs the code samples in the docs, and checks their relative links. Also draws the
# picture in the README.

.PHONY: test-docs trace-chart
TESTS += test-docs

test-docs: export BUILD_C_SAMPLE = $(CC) $(C_FLAGS) "$$SOURCE" -o "$$PROGRAM" $(LINK_SHARED)
test-docs: export BUILD_CPP_SAMPLE = $(CXX) $(CXX_FLAGS) -O0 -g0 "$$SOURCE" -o "$$PROGRAM" $(LINK_SHARED)
test-docs: export BUILD_RUST_SAMPLE = CARGO=$(CARGO) tests/docs/build_rust.sh

# $(PYTHON_PACKAGE) is undefined until python.mk is included.
test-docs trace-chart: $(BUILD)/python/site/bobbin/libbobbin.so.0

test-docs: $(SHARED) $(TOOLS)
	$(WITH_PACKAGE) $(PYTEST_WITH_SUMMARY) tests/docs

trace-chart:
	$(WITH_PACKAGE) $(PYTHON) examples/python/build_runner.py --jobs 2 --trace $(BUILD)/trace.json
	$(PYTHON) docs/draw_trace.py $(BUILD)/trace.json docs/trace.svg
