# Everything here needs rustup, and the tests need Node.js. The rest is installed on the way.

EXAMPLE ?= fix-bug
FUZZ_SECONDS ?= 180
TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
GUESTS := --manifest-path skills/Cargo.toml
OLDEST_RUST := $(shell sed -n 's/^rust-version = "\(.*\)"/\1/p' host/Cargo.toml)

.PHONY: build dist install demo test crash lint bench fuzz recall schemas prices toolchain

build: toolchain
	cargo build --release --locked

dist: build
	.ci/dist $(TARGET_DIR)

install: toolchain
	cargo install --locked --path host --target-dir $(TARGET_DIR)

# The binary is built along with the example, so that `make test` reuses all of it.
demo: toolchain
	cargo build --locked --bin tackroom --example demo
	@$(TARGET_DIR)/debug/examples/demo $(TARGET_DIR)/debug/tackroom examples/$(EXAMPLE) \
		$(if $(MODEL),--model $(MODEL)) $(if $(BASE_URL),--base-url $(BASE_URL))

test: toolchain
	cargo test --locked

crash: toolchain
	CRASH_POINTS=200 cargo test --locked --test end-to-end killed_at_seeded_points

lint: toolchain
	@cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 \
		|| rustup component add rustfmt clippy
	cargo fmt --all --check
	cargo fmt --all --check $(GUESTS)
	cargo clippy --locked --all-targets --all-features -- --deny warnings
	cargo clippy --locked $(GUESTS) --all-targets --target wasm32-wasip2 \
		--target-dir $(TARGET_DIR)/guests -- --deny warnings

# `cargo bench` builds the binary too.
bench: toolchain
	tests/tools/setup $(TARGET_DIR)/tools
	cargo bench --locked --bench calls
	python3 tests/bench/main.py $(TARGET_DIR) $(if $(PEERS),--peers $(PEERS)) $(ONLY)

fuzz: toolchain
	RUSTC_WORKSPACE_WRAPPER=$(abspath tests/fuzz/instrument) \
		cargo build --locked --features fuzzing --example fuzz
	for name in manifest paths url-rule; do \
		mkdir -p $(TARGET_DIR)/fuzz/$$name && FUZZ_TARGET=$$name $(TARGET_DIR)/debug/examples/fuzz \
			-max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix=tests/fuzz/$$name/ \
			$(TARGET_DIR)/fuzz/$$name tests/fuzz/$$name || exit 1; \
	done

recall: toolchain
	cargo build --locked
	python3 -m venv $(TARGET_DIR)/recall
	$(TARGET_DIR)/recall/bin/pip install --quiet --requirement tests/recall/requirements.txt
	$(TARGET_DIR)/recall/bin/python tests/recall/measure.py $(TARGET_DIR)/debug/tackroom

schemas: toolchain
	for name in settings workflow manifest tests suite; do \
		cargo run --locked --quiet -- schema $$name >docs/schemas/$$name.json || exit 1; \
	done

prices:
	python3 -m venv $(TARGET_DIR)/prices
	$(TARGET_DIR)/prices/bin/pip install --quiet --upgrade genai-prices
	$(TARGET_DIR)/prices/bin/python .ci/prices.py >$(TARGET_DIR)/catalog.tsv
	mv $(TARGET_DIR)/catalog.tsv host/src/model/catalog.tsv

toolchain:
	@found=$$(rustc --version | cut -d ' ' -f 2); \
	printf '%s\n' $(OLDEST_RUST) "$$found" | sort --version-sort --check=quiet || { \
		echo "Tackroom needs Rust $(OLDEST_RUST) or later, and this is $$found. Run: rustup update" >&2; \
		exit 1; \
	}
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" \
		|| rustup target add wasm32-wasip2
