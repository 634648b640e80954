# Every target makes the virtual environment, installs what it needs and compiles what changed in the core.
PYTHON ?= python3
VENV ?= .venv
# The instruction sets to compile kernels for: the "fastest" of this machine, those "supported" by it, or "all".
KERNELS ?= supported
# How many processes share the tests. With 0 they run in pytest's own.
WORKERS ?= auto
# test-newest fetches this Python with micromamba, unless NEWEST_PYTHON names one.
NEWEST_VERSION := 3.14
NEWEST_PYTHON ?= build/python/bin/python

BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)
# Modules are compiled to bytecode when first imported, which is far fewer than pip would compile.
unexport PYTHONDONTWRITEBYTECODE
MAKEFLAGS += --no-print-directory
PIP := $(BIN)/python -m pip install --quiet --no-compile
SHARED := --numprocesses $(WORKERS)
PYTEST := -m pytest $(SHARED)
CYTHON_FILES := $(shell find src/nearkin/_core bench -name "*.pyx" -o -name "*.px[di]")

.PHONY: demo core test lint docs test-peers test-sklearn test-scipy test-patched test-floors test-newest test-newest-peers newest
.PHONY: test-neon test-windows test-cross test-sanitize bench bench-wide report clean

demo: $(VENV)/.group-build
	@$(MAKE) --jobs=2 core $(VENV)/.group-demo KERNELS=fastest
	@echo "Running examples/demo.py"
	@$(BIN)/python examples/demo.py

core: $(VENV)/.group-build
	@$(BIN)/python setup.py --quiet build_ext --inplace --kernels=$(KERNELS)

test: core $(VENV)/.group-test
	$(BIN)/python $(PYTEST) $(ARGS)

lint: $(VENV)/.group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@echo cython-lint; $(BIN)/cython-lint $(CYTHON_FILES)
	$(BIN)/mypy

# Runs the gallery, and fails on any warning. Only what has changed is run or written again.
docs: core $(VENV)/.group-docs
	$(BIN)/python -m sphinx --fail-on-warning --quiet --doctree-dir build/doctrees docs build/docs $(ARGS)
	@echo "Open build/docs/index.html"

test-peers: test-sklearn test-scipy

test-sklearn: core $(VENV)/.group-test-search
	$(BIN)/python tests/sklearn_suite/run.py $(SHARED) $(ARGS)

test-scipy: core $(VENV)/.group-test-search
	$(BIN)/python tests/sklearn_suite/run_scipy.py $(SHARED) $(ARGS)

# With one thread each, since the workers' OpenMP threads would spin against each other.
test-patched: core $(VENV)/.group-test-patched
	$(BIN)/python -m pytest tests/test_other_libraries.py
	OMP_NUM_THREADS=1 $(BIN)/python tests/sklearn_suite/run_patched.py $(SHARED) $(ARGS)

# The tests again, with every ">=" of pyproject.toml held at its lowest release. The same Python runs the same core.
test-floors: build/floors.txt
	$(MAKE) core KERNELS=fastest
	PIP_CONSTRAINT=build/floors.txt $(MAKE) VENV=build/floors build/floors/.group-test
	build/floors/bin/python $(PYTEST) $(ARGS)

build/floors.txt: pyproject.toml
	mkdir -p build
	grep -oE '"[A-Za-z-]+(\[.*\])?>=[0-9.]+' $< | sed -E 's/"|\[.*\]//g; s/>=/==/' > $@

# The tests again, on the newest Python and the newest release of every dependency.
NEWEST := VENV=build/newest PYTHON=$(NEWEST_PYTHON) KERNELS=fastest
test-newest: newest
	build/newest/bin/python $(PYTEST) $(ARGS)

test-newest-peers: newest
	$(MAKE) $(NEWEST) test-peers

newest: $(filter build/%,$(NEWEST_PYTHON))
	$(MAKE) --jobs=2 $(NEWEST) core build/newest/.group-test-newest

build/python/bin/python:
	micromamba create --quiet --yes --prefix $(CURDIR)/build/python --override-channels --channel conda-forge python=$(NEWEST_VERSION)

test-windows: ARGS ?= tests/search
test-windows: $(VENV)/.group-cross
	tools/test-windows.sh $(BIN)/python $(ARGS)

# Compiles every module, unoptimised, for the systems that cannot be run here.
test-cross: $(VENV)/.group-cross
	for target in aarch64-macos x86_64-macos x86_64-linux-musl aarch64-windows-gnu; do \
		tools/cross.sh $(BIN)/python $$target -O0 || exit; \
	done

# One test is too large to emulate.
# QEMU 7 aborts when a forked child starts a thread.
test-neon: ARGS ?= tests/search -k "not batch_size_and_threads and not forked_child"
test-neon: $(VENV)/.group-build
	tools/test-neon.sh $(BIN)/python $(ARGS)

test-sanitize: $(VENV)/.group-test
	tools/test-sanitize.sh $(BIN)/python $(KERNELS) --numprocesses $(WORKERS) $(ARGS)

bench: core $(VENV)/.group-bench
	$(BIN)/python -m bench $(ARGS)
	$(MAKE) report

bench-wide: core $(VENV)/.group-bench
	$(BIN)/python -m bench wide $(ARGS)
	$(MAKE) report

report: core $(VENV)/.group-bench
	$(BIN)/python -m bench.report

clean:
	rm -rf build dist wheelhouse src/*.egg-info docs/api docs/gallery
	find src -name "*.so" -delete

# --only-deps needs pip 26.2.
$(VENV)/.group-build: pyproject.toml
	@echo "Making $(VENV), with Cython"
	@test -e $(BIN)/python || $(PYTHON) -m venv $(VENV)
	@$(PIP) "pip>=26.2"
	@$(PIP) --group build
	@echo "$(CURDIR)/src" > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/nearkin.pth"
	@touch $@

# With `nice`, the compiler goes first: it is what `make demo` waits for.
$(VENV)/.dependencies: $(VENV)/.group-build
	@echo "Installing the dependencies"
	@nice $(PIP) --no-build-isolation --only-deps .
	@touch $@

$(VENV)/.group-%: $(VENV)/.dependencies
	@echo "Installing the group '$*' of pyproject.toml"
	@nice $(PIP) --group $*
	@touch $@

# Two pips must not write to one environment at once.
ifeq ($(MAKELEVEL),0)
.NOTPARALLEL:
endif
