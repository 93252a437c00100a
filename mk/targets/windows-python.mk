# Installs the Windows wheel for a Windows interpreter, and runs the package's tests under wine.

WINDOWS_PYTHON_DIR := $(CROSS_BUILD)/python
WINDOWS_INTERPRETER := $(WINDOWS_PYTHON_DIR)/interpreter
# The latest that conda-forge builds for Windows.
WINDOWS_PYTHON_VERSION := 3.14
WINDOWS_PIP_INSTALL := $(VENV)/bin/pip install --quiet --no-compile --only-binary :all: \
	--platform $(CROSS_WHEEL_PLATFORM) --python-version $(WINDOWS_PYTHON_VERSION)

# $(call run_windows_python,ARGUMENTS). Under wine, the interpreter's output must be a pipe.
run_windows_python = PYTHONDONTWRITEBYTECODE= PYTHONPATH=$(abspath $(WINDOWS_PYTHON_DIR)/site) \
	bash -o pipefail -c '$(WINE) $(WINDOWS_INTERPRETER)/python.exe $(1) </dev/null 2>&1 | cat'

.PHONY: test-target-python test-target-python-declarations
test-target: test-target-python test-target-python-declarations

# pip evaluates markers for the host, so it would omit colorama, which pytest needs on Windows.
# The platform module's optional _wmi extension calls a function that wine 8 lacks.
$(WINDOWS_INTERPRETER)/.installed: bindings/python/tests/requirements.txt | $(TOOLS)
	rm -rf $(@D) && mkdir -p $(BUILD)/python $(WINDOWS_PYTHON_DIR)
	CONDA_OVERRIDE_WIN=10 flock $(BUILD)/python micromamba create --quiet --yes --no-pyc \
		--prefix $(abspath $(@D)) --platform win-64 --channel conda-forge \
		'python=$(WINDOWS_PYTHON_VERSION)=*_cp$(subst .,,$(WINDOWS_PYTHON_VERSION))' >&2
	rm $(@D)/DLLs/_wmi.pyd
	$(WINDOWS_PIP_INSTALL) --target $(@D)/Lib/site-packages -r $< colorama==0.4.6
	touch $@

$(WINDOWS_PYTHON_DIR)/site/.installed: $(CROSS_LIB_DIR)/bobbin.dll pyproject.toml \
		bindings/python/hatch_build.py $(wildcard bindings/python/bobbin/*.py) | $(TOOLS)
	rm -rf $(@D) $(WINDOWS_PYTHON_DIR)/wheel
	BOBBIN_WHEEL_LIBRARY=$(abspath $<) BOBBIN_WHEEL_PLATFORM=$(CROSS_WHEEL_PLATFORM) \
		$(VENV)/bin/python -m hatchling build --target wheel --directory $(WINDOWS_PYTHON_DIR)/wheel
	$(WINDOWS_PIP_INSTALL) --no-index --target $(@D) $(WINDOWS_PYTHON_DIR)/wheel/*.whl
	touch $@

$(WINDOWS_PYTHON_DIR)/kernels.dll: bindings/python/tests/kernels.c include/bobbin.h $(CROSS_LIBRARIES)
	mkdir -p $(@D)
	$(CROSS_CC) -std=c11 -O2 -Iinclude $(WARNINGS) -shared $< -o $@ -L$(CROSS_LIB_DIR) -lbobbin

test-target-python test-target-python-declarations: $(WINE_READY) \
	$(WINDOWS_INTERPRETER)/.installed $(WINDOWS_PYTHON_DIR)/site/.installed

test-target-python: $(WINDOWS_PYTHON_DIR)/kernels.dll
	$(call run_windows_python,-m pytest --quiet $(PYTHON_TEST_ARGS))

# wine cannot run the host's compiler, so the interpreter only prints the assertions.
test-target-python-declarations:
	$(call run_windows_python,bindings/python/tests/test_declarations.py) \
		>$(WINDOWS_PYTHON_DIR)/declarations.cpp
	grep -q static_assert $(WINDOWS_PYTHON_DIR)/declarations.cpp
	$(CROSS_CXX) -std=c++17 -fsyntax-only -Iinclude $(WINDOWS_PYTHON_DIR)/declarations.cpp
