# `make help` lists the targets.

CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
# The private cluster needs root; the build does not. sudo resets PATH, by which Slurm may have been found.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env SLURM_PREFIX=$(shell tools/slurm-info prefix 2>/dev/null))
AS_ROOT := $(if $(SUDO),--config "target.'cfg(unix)'.runner='$(SUDO)'")
RELEASED := d8a02ac
# A cluster test mostly waits, so even two cores keep up with five.
export RUST_TEST_THREADS ?= 5
SCRIPTS = $(shell grep -rlE '^\#!.*\b(ba)?sh$$|^\# shellcheck shell=' .ci fuzz/check fuzz/run fuzz/instrument tools slurm-conf tests $(wildcard benches packaging))

.PHONY: all help setup demo shell install deb rpm test test-versions test-upgrade test-workflows test-soak test-valgrind test-packages test-kernel lint licences bench fuzz

all: ## Build target/release/libslurm_ratio.so and target/release/sratio
	@tools/setup build
	$(CARGO) build --release --locked

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]/ && NF == 2 { printf "%-18s %s\n", $$1, $$2 }' Makefile

setup: ## Install the packages that the build and a private cluster need
	@tools/setup build cluster

demo: setup all ## Run tagged jobs on a private cluster
	@$(SUDO) tools/demo/demo $(TARGET)/release

shell: setup all ## Open a shell inside a private cluster
	@$(SUDO) tools/demo/demo $(TARGET)/release --shell

# Builds only what is missing, so that `sudo make install` needs no cargo.
install: $(if $(wildcard $(TARGET)/release/sratio),,all) ## Install; takes PREFIX, DESTDIR, PLUGINDIR and SLURM_USER
	packaging/install $(TARGET)/release

deb: all ## Make target/slurm-ratio_*.deb for the installed Slurm
	@tools/setup deb
	packaging/deb/build $(TARGET)/release $(TARGET)

rpm: ## Make target/slurm-ratio-*.rpm and its source RPM
	@tools/setup build rpm
	packaging/rpm/build $(TARGET)

test: ## Run the unit, property, offline and cluster tests
	@tools/setup build cluster cluster-test test
	$(CARGO) test --locked --no-fail-fast $(AS_ROOT)
	tools/check-library $(TARGET)/debug/deps/libslurm_ratio.so

test-versions: ## Run the cluster tests on Slurm 22.05, 24.11 and 26.05
	@tools/setup build versions
	status=0; for suite in bookworm trixie forky; do tools/test-version $$suite || status=1; done; exit $$status

test-upgrade: setup ## Upgrade a cluster from the released commit under running jobs
	@tools/setup cluster-test
	released=$$(tools/build-release $(RELEASED)) && \
	RATIO_RELEASED=$$released $(CARGO) test --locked --test cluster $(AS_ROOT) -- --ignored upgrade::

test-workflows: setup ## Run Snakemake and submitit, from PyPI, on a private cluster
	@tools/setup cluster-test python
	tools=$$(mktemp -d) && trap 'rm -rf $$tools' EXIT && chmod 755 $$tools && /usr/bin/python3 -m venv $$tools && \
	$$tools/bin/pip install --quiet snakemake snakemake-executor-plugin-slurm submitit && \
	RATIO_WORKFLOW_TOOLS=$$tools/bin $(CARGO) test --locked --test cluster $(AS_ROOT) -- --ignored snakemake

test-soak: setup ## Run 5,000 mixed jobs while daemons are killed at random
	RATIO_SOAK_JOBS=5000 RATIO_LIFE_ROUNDS=10 $(CARGO) test --release --locked --test cluster $(AS_ROOT) -- --nocapture soak lives:: under_random_kills

test-valgrind: setup ## Run the hooks in slurmctld, slurmd and slurmstepd under valgrind
	@tools/setup cluster-test valgrind
	$(CARGO) test --locked --test cluster $(AS_ROOT) -- --ignored valgrind

test-packages: ## Follow the README and docs/install.md on clean Debian systems
	@tools/setup versions
	tests/packages/run

test-kernel: ## Run the .deb on Debian's kernel under QEMU, with cgroup v2 and Linux's meter drivers
	@tools/setup build versions kernel
	tests/kernel/run bookworm trixie

fuzz: ## Fuzz each parser for FUZZ_SECONDS, 15 by default; fuzz/run takes the names of targets
	@tools/setup build fuzz
	fuzz/run

licences: ## Check the licence of every dependency
	tools/cargo-deny --locked check licenses

lint: ## Run the formatter's check and the linters, and check that fuzz/ compiles
	@tools/setup build lint
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	fuzz/check
	shellcheck --external-sources $(SCRIPTS)

# `make bench-NAME` runs benches/NAME.rs. A benchmark of another kind has a rule of its own below.
BENCHES = $(sort $(patsubst benches/%.rs,bench-%,$(wildcard benches/*.rs)) \
	$(patsubst benches/%/main.rs,bench-%,$(wildcard benches/*/main.rs)) \
	$(shell grep -oE '^bench-[a-z_-]+' Makefile))

bench: ## Run every benchmark, one after another; bench-NAME runs one
	@$(MAKE) --no-print-directory --jobs=1 --keep-going $(BENCHES)

bench-reports:
	@tools/setup build bench python
	tools=$$(mktemp -d) && trap 'rm -rf $$tools' EXIT && /usr/bin/python3 -m venv $$tools && \
	$$tools/bin/pip install --quiet slurm2sql && \
	RATIO_SLURM2SQL=$$tools/bin/slurm2sql $(CARGO) bench --locked --bench reports

bench-%:
	@tools/setup build cluster bench
	$(CARGO) bench --locked --bench $* $(AS_ROOT)
