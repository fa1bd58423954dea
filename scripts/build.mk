# The commands that people type. Each sets up what it needs, and then builds in a second make, which finds the
# packages that the set-up has just installed.
.PHONY: setup setup-lint demo test test-models bench bench-serving sanitize lint tidy format

PYTHON := COMPUTED_BUILD=$(BUILD) PYTHONPATH=tests .venv/bin/python
CORES := $(shell nproc)
IN_PARALLEL = --silent --no-print-directory --output-sync=target $(if $(filter -j%,$(MAKEFLAGS)),,-j$(CORES))
C_FILES = $(sort $(shell find $(LAYERS) client docs tests -name '*.[ch]' 2>/dev/null))
SANITIZE_CFLAGS := -O1 -g -Werror -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

setup:
	@scripts/setup

setup-lint: setup
	@scripts/setup lint

demo: setup
	$(MAKE) $(IN_PARALLEL) all
	@$(PYTHON) scripts/demo.py

# Benchmarks are built here too, so that they keep compiling.
test: setup
	$(MAKE) $(IN_PARALLEL) all bench-programs $(UNIT_TESTS)
	$(MAKE) $(IN_PARALLEL) unit-tests
	$(PYTHON) -m pytest $(ARGS)

test-models: setup
	$(MAKE) $(IN_PARALLEL) all
	$(PYTHON) -m pytest -m downloads $(ARGS)

bench: setup
	$(MAKE) $(IN_PARALLEL) all
	@$(PYTHON) -m bench.networks $(ARGS)

bench-serving: setup
	$(MAKE) $(IN_PARALLEL) all bench-programs
	@$(PYTHON) -m bench.serving $(ARGS)

sanitize: setup
	$(MAKE) $(IN_PARALLEL) BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE_CFLAGS)' unit-tests

lint: setup-lint
	@clang-format-14 --dry-run -Werror $(C_FILES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	$(MAKE) $(IN_PARALLEL) --keep-going tidy

tidy: $(addsuffix .tidy,$(filter %.c,$(C_FILES)))

# Examples include <compute.h>, as a user's program does.
%.c.tidy: %.c | $(PROTO_HEADERS)
	clang-tidy-14 --quiet $< -- $(ALL_CFLAGS) -idirafter client -fno-caret-diagnostics

format: setup-lint
	@clang-format-14 -i $(C_FILES)
	.venv/bin/ruff check --fix-only
	.venv/bin/ruff format
