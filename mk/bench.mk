# Benchmarks: one program per implementation, and a driver that compares them. See docs/benchmarks.md.

BENCH := $(BUILD)/bench
PEER_ENV := $(BENCH)/peers
BENCH_HEADERS := $(wildcard benches/harness/*.h benches/implementations/*.hpp)
BENCH_HARNESS := $(patsubst benches/harness/%.c,$(BENCH)/harness/%.o,$(wildcard benches/harness/*.c))
BENCH_MANIFEST := --manifest-path benches/rust/Cargo.toml
BENCH_CARGO := $(BENCH_MANIFEST) --locked --target-dir $(BENCH)/cargo
BENCH_DRIVER := $(PYTHON) -m benches.driver
BENCH_JAVA_PATH := $(abspath $(PEER_ENV))/lib/jvm/bin:$(PATH)

# A peer is built if it is installed. The driver names those that are not.
peer_if = $(if $(wildcard $(PEER_ENV)/include/$(2)),$(BENCH)/$(1))
BENCH_RUST_PEERS := rayon chili forte
BENCH_PEERS := $(call peer_if,tbb,oneapi/tbb.h) $(call peer_if,asio,boost/asio.hpp) \
	$(call peer_if,folly,folly) $(call peer_if,taskflow,taskflow) $(call peer_if,glib,glib-2.0) \
	$(call peer_if,dispatch,dispatch) $(if $(wildcard /usr/include/htslib),$(BENCH)/htslib) \
	$(if $(shell PATH="$(BENCH_JAVA_PATH)" command -v javac),$(BENCH)/jdk) \
	$(addprefix $(BENCH)/,$(BENCH_RUST_PEERS) openmp ring claiming-ring pthread mutex-pool)
BENCH_BOBBIN := $(addprefix $(BENCH)/bobbin-,c cpp rust)

.PHONY: bench bench-build bench-peers bench-scaling bench-docs test-bench lint-bench
TESTS += test-bench
LINTS += lint-bench

# Runs sequentially, so that nothing competes with a measurement.
bench: bench-build
	$(BENCH_DRIVER) run $(BENCH_ARGS)
ifndef BENCH_ARGS
	$(MAKE) bench-python
endif

bench-scaling: bench-build
	$(BENCH_DRIVER) sweep --chart $(BENCH)/scaling.svg $(BENCH_ARGS)

bench-build: $(BENCH_BOBBIN) $(BENCH_PEERS)

bench-peers:
	micromamba create --yes --quiet --prefix $(abspath $(PEER_ENV)) --channel conda-forge \
		folly taskflow tbb-devel libboost-headers glib libdispatch openjdk

bench-docs: bench-build
	for run in 1 2 3; do $(BENCH_DRIVER) run --json $(BENCH)/run-$$run.json || exit; done
	$(MAKE) --silent --no-print-directory bench-python >$(BENCH)/python.md
	$(BENCH_DRIVER) publish $(BENCH)/run-[123].json --python $(BENCH)/python.md

test-bench: $(addprefix $(BENCH)/,bobbin-c bobbin-cpp mutex-pool faulty) $(TOOLS)
	$(PYTEST_WITH_SUMMARY) benches/driver

# lint-python runs ruff over the whole tree.
lint-bench: $(TOOLS)
	$(VENV)/bin/mypy --strict --cache-dir $(BENCH)/mypy --explicit-package-bases benches/driver
	$(CARGO) fmt --check $(BENCH_MANIFEST)
	$(CARGO) clippy --quiet $(BENCH_CARGO) -- --deny warnings

BENCH_NATIVE := $(addprefix $(BENCH)/,$(basename $(notdir \
	$(wildcard benches/implementations/*.c benches/implementations/*.cpp))))

$(BENCH_NATIVE): $(BENCH)/%: $(BENCH)/implementations/%.o $(BENCH_HARNESS)
	$(CXX) -pthread $(filter %.o,$^) $(IMPLEMENTATION_LIBS) -o $@

$(BENCH)/%.o: benches/%.c $(BENCH_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) -Ibenches/harness $(IMPLEMENTATION_FLAGS) -c $< -o $@

$(BENCH)/%.o: benches/%.cpp $(BENCH_HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(CXX_FLAGS) -Ibenches/harness $(IMPLEMENTATION_FLAGS) -c $< -o $@

PEER_FLAGS := -O3 -DNDEBUG -isystem $(PEER_ENV)/include
PEER_LIBS := -L$(PEER_ENV)/lib -Wl,-rpath,$(abspath $(PEER_ENV))/lib
# folly and libdispatch do not report their releases, so those are read from the packages' names.
define_version = -DPACKAGE_VERSION='"$(word 2,$(subst -, ,$(notdir \
	$(wildcard $(PEER_ENV)/conda-meta/$(1)-*.json))))"'

# A loop that straddles a cache line can take twice as long, so every program gets the same layout.
$(BENCH_HARNESS): IMPLEMENTATION_FLAGS = -falign-functions=64 -falign-loops=64
$(BENCH)/implementations/bobbin-c.o: include/bobbin.h
$(BENCH)/implementations/bobbin-cpp.o: $(wildcard include/*.h* include/*/*.hpp)
$(BENCH)/implementations/claiming-ring.o: benches/implementations/ring.c
$(BENCH)/implementations/openmp.o: IMPLEMENTATION_FLAGS = -fopenmp
$(BENCH)/implementations/tbb.o $(BENCH)/implementations/asio.o: IMPLEMENTATION_FLAGS = $(PEER_FLAGS)
$(BENCH)/implementations/taskflow.o: IMPLEMENTATION_FLAGS = $(PEER_FLAGS) -std=c++20
$(BENCH)/implementations/glib.o: IMPLEMENTATION_FLAGS = $(PEER_FLAGS) \
	-isystem $(PEER_ENV)/include/glib-2.0 -isystem $(PEER_ENV)/lib/glib-2.0/include
$(BENCH)/implementations/folly.o: IMPLEMENTATION_FLAGS = $(PEER_FLAGS) -std=c++20 \
	-DGLOG_USE_GLOG_EXPORT $(call define_version,folly)
$(BENCH)/implementations/dispatch.o: IMPLEMENTATION_FLAGS = $(PEER_FLAGS) \
	'-D__has_feature(x)=0' '-D__has_extension(x)=0' $(call define_version,libdispatch)

$(BENCH)/bobbin-c $(BENCH)/bobbin-cpp: $(SHARED)
# --baseline-library substitutes another build through LD_LIBRARY_PATH, which may lack new symbols.
$(BENCH)/bobbin-c $(BENCH)/bobbin-cpp: IMPLEMENTATION_LIBS = $(LINK_SHARED) \
	-Wl,--enable-new-dtags,-z,lazy
$(BENCH)/openmp: IMPLEMENTATION_LIBS = -fopenmp
$(BENCH)/tbb: IMPLEMENTATION_LIBS = $(PEER_LIBS) -ltbb
$(BENCH)/dispatch: IMPLEMENTATION_LIBS = $(PEER_LIBS) -ldispatch
$(BENCH)/htslib: IMPLEMENTATION_LIBS = -lhts
$(BENCH)/glib: IMPLEMENTATION_LIBS = $(PEER_LIBS) -lglib-2.0
$(BENCH)/folly: IMPLEMENTATION_LIBS = $(PEER_LIBS) -Wl,--no-as-needed -ljemalloc -lfolly -lglog -lfmt

BENCH_RUST_SOURCES := $(wildcard benches/rust/*.* benches/rust/src/*.rs benches/harness/*)

$(BENCH)/bobbin-rust: $(SHARED)
$(addprefix $(BENCH)/,$(BENCH_RUST_PEERS) bobbin-rust): $(BENCH)/%: benches/rust/src/bin/%.rs \
		$(BENCH_RUST_SOURCES)
	$(CARGO) build --quiet --release $(BENCH_CARGO) --bin $*
	install $(BENCH)/cargo/release/$* $@

# The throughput collector, with the heap faulted in before timing starts.
BENCH_JAVA_FLAGS := -XX:+UseParallelGC -Xms512m -Xmn256m -XX:+AlwaysPreTouch \
	-XX:+UseTransparentHugePages

$(BENCH)/jdk: $(wildcard benches/java/*.java)
	PATH="$(BENCH_JAVA_PATH)" javac --release 17 -d $(BENCH)/classes $^
	printf '#!/bin/sh\nexec "%s" $(BENCH_JAVA_FLAGS) -cp "%s" Bench "$$@"\n' \
		"$$(PATH="$(BENCH_JAVA_PATH)" command -v java)" $(abspath $(BENCH))/classes >$@
	chmod +x $@
