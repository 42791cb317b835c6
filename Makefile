# `make help` lists the targets.

CARGO ?= cargo
# The private cluster needs root; the build does not.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env)
AS_ROOT := $(if $(SUDO),--config "target.'cfg(unix)'.runner='$(SUDO)'")
SCRIPTS = $(shell grep -rlE '^\#!.*\b(ba)?sh$$|^\# shellcheck shell=' .ci tools slurm-conf tests $(wildcard benches packaging))

.PHONY: all help setup demo shell test lint bench

all: ## Build target/release/libslurm_ratio.so and target/release/sratio
	@tools/setup build
	$(CARGO) build --release --locked

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]/ && NF == 2 { printf "%-18s %s\n", $$1, $$2 }' Makefile

setup: ## Install the packages that the build and a private cluster need
	@tools/setup build cluster

demo: setup all ## Run tagged jobs on a private cluster
	@$(SUDO) tools/demo/demo

shell: setup all ## Open a shell inside a private cluster
	@$(SUDO) tools/demo/demo --shell

test: ## Run the unit, property, offline and cluster tests
	@tools/setup build cluster cluster-test test
	$(CARGO) test --locked --no-fail-fast $(AS_ROOT)

lint: ## Run the formatter's check and the linters
	@tools/setup build lint
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	shellcheck --external-sources $(SCRIPTS)

# `make bench-NAME` runs benches/NAME.rs. A benchmark of another kind has a rule of its own below.
BENCHES = $(sort $(patsubst benches/%.rs,bench-%,$(wildcard benches/*.rs)) \
	$(patsubst benches/%/main.rs,bench-%,$(wildcard benches/*/main.rs)) \
	$(shell grep -oE '^bench-[a-z_-]+' Makefile))

bench: ## Run every benchmark, one after another; bench-NAME runs one
	@$(MAKE) --no-print-directory --jobs=1 --keep-going $(BENCHES)

bench-%:
	@tools/setup build cluster bench
	$(CARGO) bench --locked --bench $* $(AS_ROOT)
