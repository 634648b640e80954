# Every target makes the virtual environment, installs what it needs and compiles the core if it changed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)
CORE := $(shell find src/nearkin/_core -name "*.pyx" -o -name "*.px[di]" -o -name "*.h")

.PHONY: demo test lint test-sklearn test-scipy test-floors test-newest test-neon test-windows test-cross test-sanitize bench bench-wide clean

demo: $(VENV)/.built $(VENV)/.group-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.built $(VENV)/.group-test
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.built $(VENV)/.group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/cython-lint $(filter-out %.h,$(CORE)) $(wildcard bench/*.pyx)
	$(BIN)/mypy

test-sklearn: $(VENV)/.built $(VENV)/.group-test
	$(BIN)/python tests/sklearn_suite/run.py $(ARGS)

test-scipy: $(VENV)/.built $(VENV)/.group-test
	$(BIN)/python tests/sklearn_suite/run_scipy.py $(ARGS)

# The tests again, with every ">=" of pyproject.toml held at its lowest release.
test-floors:
	mkdir -p build
	grep -oE '"[A-Za-z-]+(\[.*\])?>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > build/floors.txt
	PIP_CONSTRAINT=build/floors.txt PIP_BUILD_CONSTRAINT=$(CURDIR)/build/floors.txt $(MAKE) test VENV=build/floors

# The tests again, on the newest scikit-learn, which imbalanced-learn's pin keeps out of the usual environment.
test-newest:
	$(MAKE) VENV=build/newest build/newest/.built build/newest/.group-test
	build/newest/bin/python -m pip uninstall --quiet --yes imbalanced-learn sklearn-compat
	build/newest/bin/python -m pip install --quiet --upgrade scikit-learn
	build/newest/bin/python -m pytest $(ARGS)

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

test-sanitize: $(VENV)/.built $(VENV)/.group-build $(VENV)/.group-test
	tools/test-sanitize.sh $(BIN)/python $(ARGS)

bench: $(VENV)/.built $(VENV)/.group-bench
	$(BIN)/python -m bench $(ARGS)

bench-wide: $(VENV)/.built $(VENV)/.group-bench
	$(BIN)/python -m bench wide $(ARGS)

clean:
	rm -rf build dist wheelhouse src/*.egg-info src/nearkin/_core/*.so src/nearkin/_core/*/*.so $(VENV)/.built

# Dependency groups need pip 25.1.
$(VENV)/.ready:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	@touch $@

$(VENV)/.built: pyproject.toml setup.py $(CORE) $(VENV)/.ready
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.ready
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@

# Two pips must not write to one environment at once.
.NOTPARALLEL:
