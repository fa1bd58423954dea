# The commands that people type. Each sets up what it needs, and then builds in a second make, which finds the
# packages that the set-up has just installed.
.PHONY: setup setup-test setup-lint setup-bench programs demo test test-long test-gpu test-models test-perf-analyzer sanitize fuzz lint tidy format
.PHONY: contracts fuzz-parsers
.PHONY: test-onnx exports test-exports soak soak-sanitize
.PHONY: gpu-check bench bench-ops bench-overload bench-scaling bench-serving bench-sharing bench-sizes bench-training bench-tutorial

PYTHON := GRPC_VERBOSITY=ERROR COMPUTED_BUILD=$(BUILD) PYTHONPATH=tests .venv/bin/python
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
SUBMAKE = $(MAKE) --silent --no-print-directory --output-sync=target $(JOBS)
C_FILES = $(sort $(shell find $(LAYERS) client deploy docs tests -name '*.[ch]' 2>/dev/null))
SANITIZE_CFLAGS := -O1 -g -Werror -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

setup:
	@scripts/setup

setup-test: setup
	@scripts/setup test

setup-lint: setup-test
	@scripts/setup lint

setup-bench: setup
	@scripts/setup bench

programs: setup
	@echo "Building in $(BUILD)"
	+@$(SUBMAKE) all

demo: programs
	@$(PYTHON) scripts/demo.py

# Benchmarks are built here too, so that they keep compiling.
test: setup-test programs
	+@$(SUBMAKE) bench-programs gpu-check-programs mock-cuda $(BUILD)/manual/operator_table $(UNIT_TESTS)
	+@$(SUBMAKE) unit-tests
	$(PYTHON) -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile $(ARGS)

test-long: setup-test programs
	@BUILD=$(BUILD) scripts/setup long
	+@$(SUBMAKE) bench-programs mock-cuda
	PATH="$$PATH:$(abspath $(BUILD))/tools/bin" $(PYTHON) -m pytest -m long $(ARGS)

test-onnx: setup-test programs
	+@$(SUBMAKE) mock-cuda
	@$(PYTHON) -m conformance $(ARGS)

test-gpu: setup-test programs
	+@$(SUBMAKE) gpu-bundle mock-cuda $(UNIT_TESTS)
	$(BUILD)/unit/backends/test_conformance opencl
	$(PYTHON) -m pytest -m gpu $(ARGS)

gpu-check: setup
	+@$(SUBMAKE) gpu-bundle
	@echo "To check another machine, unpack $(BUNDLE).tar.gz there and run gpu-check/gpu-check"
	@$(BUNDLE)/gpu-check $(ARGS)

test-models: programs
	$(PYTHON) -m pytest -m downloads $(ARGS)

# Its wheel needs glibc 2.38. With no version, pip on an older system takes an empty placeholder.
PERF_ANALYZER ?= $(abspath $(BUILD))/perf-analyzer/bin/perf_analyzer

$(abspath $(BUILD))/perf-analyzer/bin/perf_analyzer:
	python3 -m venv $(BUILD)/perf-analyzer
	$(@D)/python -m pip install --quiet --disable-pip-version-check perf_analyzer==2.60.0

test-perf-analyzer: programs $(PERF_ANALYZER)
	PERF_ANALYZER=$(abspath $(PERF_ANALYZER)) $(PYTHON) -m pytest -m perf_analyzer $(ARGS)

# The exporters are large and have their own needs, so they get their own environment.
EXPORTS ?= $(HOME)/.cache/computed-exports

$(EXPORTS)/requirements-exports.txt: requirements-exports.txt
	python3 -m venv $(EXPORTS)/venv
	$(EXPORTS)/venv/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	cp $< $@

exports: $(EXPORTS)/requirements-exports.txt
	$(EXPORTS)/venv/bin/python tests/exports/export.py $(EXPORTS) $(NAMES)

test-exports: programs exports
	EXPORTS=$(EXPORTS) $(PYTHON) -m pytest -m exports $(ARGS)

bench: setup-bench programs
	@EXPORTS=$(EXPORTS) $(PYTHON) -m bench.speed $(ARGS)

bench-ops: programs
	@$(PYTHON) -m bench.ops $(ARGS)

bench-overload: programs
	+@$(SUBMAKE) bench-programs
	@$(PYTHON) -m bench.overload $(ARGS)

bench-scaling: programs
	@$(PYTHON) -m bench.scaling $(ARGS)

bench-sizes: programs
	@$(PYTHON) -m bench.sizes $(ARGS)

bench-serving: programs
	+@$(SUBMAKE) bench-programs
	@$(PYTHON) -m bench.serving $(ARGS)

bench-sharing: programs
	+@$(SUBMAKE) bench-programs
	@$(PYTHON) -m bench.sharing $(ARGS)

bench-training: programs
	@EXPORTS=$(EXPORTS) $(PYTHON) -m bench.training $(ARGS)

bench-tutorial: programs
	@$(PYTHON) -m bench.tutorial $(ARGS)

# Tracking the thread-local storage of an OpenCL driver crashes the leak checker.
sanitize: export ASAN_OPTIONS := intercept_tls_get_addr=0
sanitize: export LSAN_OPTIONS := suppressions=$(CURDIR)/tests/unit/leaks.supp:print_suppressions=0
sanitize: setup-test
	+@$(SUBMAKE) BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE_CFLAGS)' unit-tests

soak: programs
	@OPENBLAS_NUM_THREADS=1 $(PYTHON) -m soak $(ARGS)

# gRPC and libuv are not instrumented, so ThreadSanitizer cannot follow what they do.
soak-sanitize: export TSAN_OPTIONS := ignore_noninstrumented_modules=1
soak-sanitize:
	+@$(MAKE) --no-print-directory BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE_CFLAGS)' ARGS='--seconds 60 $(ARGS)' soak
	+@$(MAKE) --no-print-directory BUILD=$(BUILD)/threads CFLAGS='-O1 -g -Werror -fsanitize=thread' \
		ARGS='--seconds 60 $(ARGS)' soak

# The property test at length, with AddressSanitizer in the kernels too. Each run starts from a new seed.
fuzz: setup-test
	+@$(SUBMAKE) BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE_CFLAGS)' $(BUILD)/sanitize/unit/compiler/test_property
	CC='$(CC) -fsanitize=address' PROPERTY_SEED=$${PROPERTY_SEED:-$$(date +%s)} PROPERTY_CASES=$${PROPERTY_CASES:-2000} \
		$(BUILD)/sanitize/unit/compiler/test_property

# clang 14 does not say that it sanitizes as gcc does, and warns of fields that are left to be zero.
LIBFUZZER_CFLAGS := -O1 -gline-tables-only -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all \
	-D__SANITIZE_ADDRESS__ -Wno-missing-field-initializers

fuzz-parsers: setup-test
	@scripts/setup fuzz
	+@$(SUBMAKE) BUILD=$(BUILD)/libfuzzer CC=clang-14 CFLAGS='$(LIBFUZZER_CFLAGS)' fuzzers
	@$(PYTHON) -m fuzz $(BUILD)/libfuzzer $(ARGS)

contracts: setup-test programs
	@$(subst PYTHONPATH=,PYTHONPATH=client/python:,$(PYTHON)) -m contracts

lint: setup-lint
	@clang-format-14 --dry-run -Werror $(C_FILES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	+@$(SUBMAKE) --keep-going tidy

tidy: $(addsuffix .tidy,$(filter %.c,$(C_FILES)))

# Examples include <compute.h>, as a user's program does.
%.c.tidy: %.c | $(PROTO_HEADERS)
	clang-tidy-14 --quiet $< -- $(ALL_CFLAGS) -idirafter client -fno-caret-diagnostics

# clang-format settles only one more row of a macro table on each pass.
format: setup-lint
	@for file in $(C_FILES); do for pass in $$(seq 100); do \
		clang-format-14 --dry-run -Werror $$file 2>/dev/null && break; clang-format-14 -i $$file; \
	done; done
	.venv/bin/ruff check --fix-only
	.venv/bin/ruff format
