# Each target installs what it needs into a virtual environment in this folder.
PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin
BENCHMARKS = paper abstention scores possibility speed stacking stacking_scale

.PHONY: demo test test-lowest test-latest test-versions test-install lint docs benchmarks

demo: $(VENV)/has-fast $(VENV)/has-plot
	mkdir -p build
	cd build && $(BIN)/python ../docs/examples/demo.py

test: $(VENV)/has-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup --cov

test-versions: test-lowest test-latest

test-lowest: build/lowest.txt
	$(MAKE) test PYTHON=python3.11 VENV=.venv-lowest PIP_OPTIONS="-c $<"

test-latest:
	$(MAKE) test PYTHON=python3.13 VENV=.venv-latest PIP_OPTIONS="'scikit-learn>=1.10'"

test-install:
	PYTHON=$(PYTHON) bash .ci/test-install

lint: $(VENV)/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

docs: $(VENV)/has-docs
	rm -rf build/html docs/generated
	$(BIN)/sphinx-build -q -W --keep-going docs build/html

# For example: make benchmarks ARGS="--quick --data-dir my/data"
benchmarks: $(VENV)/has-benchmarks
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name $(ARGS) || exit; done

$(VENV)/has-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q $(PIP_OPTIONS) -e ".[$*]"
	touch $@

# Every lower bound in pyproject.toml, as a pin.
build/lowest.txt: pyproject.toml
	mkdir -p build
	grep -oE '[a-z-]+>=[0-9.]+' $< | sed 's/>=/==/' > $@
