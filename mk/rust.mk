.PHONY: header lint-rust test-rust test-loom

RUST_TARGET = $(shell rustc --print host-tuple)
RUST_LIBRARIES = $(shell rustc --print target-libdir)

# $(call build_with_assertions,CRATE_TYPE,RUSTFLAGS) leaves a lightly optimized core with its debug
# assertions in ASSERTIONS_OUTPUT. With --target, RUSTFLAGS does not rebuild the build script.
ASSERTIONS_OUTPUT = target/$(RUST_TARGET)/debug
build_with_assertions = CARGO_INCREMENTAL=0 RUSTFLAGS="-Copt-level=1 -Cdebuginfo=line-tables-only $(2)" \
	$(CARGO) rustc --locked --lib --crate-type $(1) --target $(RUST_TARGET)

header:
	BOBBIN_WRITE_HEADER=1 $(CARGO) test --locked --test header

LINTS += lint-rust
lint-rust:
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --locked --no-deps

TESTS += test-rust
test-rust:
	$(CARGO) test --locked

# LOOM_MAX_PREEMPTIONS=2 also checks the large models with two preemptions, which is much slower.
TESTS += test-loom
test-loom:
	RUSTFLAGS="--cfg loom" $(CARGO) test --locked --profile loom --test loom
