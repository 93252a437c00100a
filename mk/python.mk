# The Python package. See docs/python.md.

PYTHON_SITE := $(abspath $(BUILD)/python/site)
PYTHON_PACKAGE := $(BUILD)/python/site/bobbin/libbobbin.so.0
PYTHON_KERNELS := $(BUILD)/python/kernels.so
PYTHON_REQUIREMENTS := bindings/python/tests/requirements.txt
PYTHON_TEST_ARGS := bindings/python/tests --ignore bindings/python/tests/test_packaging.py
WITH_PACKAGE := PYTHONDONTWRITEBYTECODE= PYTHONPATH=$(PYTHON_SITE)
PYTEST := $(VENV)/bin/python -m pytest --quiet
# Any interpreter that has CPython's `test` package, which conda-forge's builds omit.
PYTHON_WITH_TESTS ?= /usr/bin/python3

# The interpreters from conda-forge, each installed in $(BUILD)/python/NAME.
INTERPRETERS := oldest newest free-threaded
CONDA_SPEC_oldest := python=3.9
CONDA_SPEC_newest := python=3.15
CONDA_SPEC_free-threaded := python=3.14=*_cp314t
INTERPRETER_TESTS := $(addprefix test-python-,$(INTERPRETERS))
BENCH_PYTHONS ?= $(foreach name,newest free-threaded,$(BUILD)/python/$(name)/bin/python)

.PHONY: test-python test-python-cpython test-python-packaging lint-python bench-python
.PHONY: $(INTERPRETER_TESTS)
.PRECIOUS: $(BUILD)/python/%/bin/python
TESTS += test-python test-python-cpython test-python-packaging $(INTERPRETER_TESTS)
LINTS += lint-python

$(TOOLS): $(PYTHON_REQUIREMENTS)

# The package in its installed layout, with symbolic links to its sources.
$(PYTHON_PACKAGE): $(SHARED) bindings/python/bobbin
	rm -rf $(@D) && mkdir -p $(@D)
	ln -s $(abspath bindings/python/bobbin)/*.py $(@D)
	cp $(SHARED) $@

$(PYTHON_KERNELS): bindings/python/tests/kernels.c include/bobbin.h $(SHARED)
	mkdir -p $(@D)
	$(CC) $(C_FLAGS) -shared -fPIC $< -o $@ $(LINK_SHARED)

# flock serializes parallel jobs, which share micromamba's package cache.
$(BUILD)/python/%/bin/python:
	mkdir -p $(BUILD)/python
	flock $(BUILD)/python micromamba create --quiet --yes --prefix $(abspath $(BUILD)/python/$*) \
		--channel conda-forge '$(CONDA_SPEC_$*)' pip >&2

# gevent has no free-threaded wheel.
$(BUILD)/python/%/.installed: $(PYTHON_REQUIREMENTS) | $(BUILD)/python/%/bin/python
	sed '$(if $(filter free-threaded,$*),/^gevent/d)' $< >$(@D)/requirements.txt
	$(@D)/bin/python -m pip install --quiet --no-compile --root-user-action ignore \
		-r $(@D)/requirements.txt
	touch $@

test-python: $(PYTHON_PACKAGE) $(PYTHON_KERNELS) $(TOOLS)
	$(WITH_PACKAGE) $(PYTEST) $(PYTHON_TEST_ARGS)

ifeq ($(shell command -v micromamba),)
$(INTERPRETER_TESTS):
	@$(call missing,micromamba)
else
$(INTERPRETER_TESTS): test-python-%: $(PYTHON_PACKAGE) $(PYTHON_KERNELS) $(BUILD)/python/%/.installed
	$(WITH_PACKAGE) $(BUILD)/python/$*/bin/python -m pytest --quiet $(PYTHON_TEST_ARGS)
endif

test-python-packaging: $(SHARED) $(TOOLS)
	$(PYTEST) bindings/python/tests/test_packaging.py

test-python-cpython: $(PYTHON_PACKAGE)
	@if $(PYTHON_WITH_TESTS) -c 'import test.test_concurrent_futures' 2>/dev/null; \
	then $(WITH_PACKAGE) $(PYTHON_WITH_TESTS) bindings/python/tests/run_cpython_tests.py; \
	else $(call missing,the test package of $(PYTHON_WITH_TESTS)); fi

lint-python: $(TOOLS)
	$(VENV)/bin/ruff check --quiet .
	$(VENV)/bin/ruff format --check --quiet .
	$(VENV)/bin/mypy --no-error-summary bindings/python/bobbin bindings/python/hatch_build.py \
		examples/python benches/python docs

bench-python: $(PYTHON_PACKAGE) $(filter $(BUILD)/%,$(BENCH_PYTHONS))
	$(WITH_PACKAGE) $(PYTHON) benches/python/bench.py $(BENCH_ARGS) $(BENCH_PYTHONS)
