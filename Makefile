# Each target installs what it needs into a virtual environment in this folder.
PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin
BENCHMARKS = paper abstention scores possibility speed stacking stacking_scale
BENCHMARKS += promises policies assumptions monitoring

.PHONY: demo test test-lowest test-latest test-libraries test-stored test-install
.PHONY: lint docs outputs benchmarks

demo: $(VENV)/has-fast $(VENV)/has-plot
	mkdir -p build
	cd build && $(BIN)/python ../docs/examples/demo.py
	@echo "Its folder is $(abspath build)."

test: $(VENV)/has-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup $(PYTEST_OPTIONS)

# On the NumPy path; tests/compiled turns Numba on for itself.
test-lowest: build/lowest.txt
	CREDAL_SKLEARN_NUMBA=0 $(MAKE) test PYTHON=python3.11 VENV=.venv-lowest PIP_OPTIONS="-c $<"

# Coverage is slow, so only this run measures it; it reaches the most code.
test-latest:
	$(MAKE) test PYTHON=python3.13 VENV=.venv-latest PIP_OPTIONS="'scikit-learn>=1.10'" \
		PYTEST_OPTIONS=--cov

test-libraries:
	$(MAKE) .venv-libraries/has-libraries VENV=.venv-libraries
	.venv-libraries/bin/python -c "import catboost, imblearn, lightgbm, skrub, xgboost"
	OMP_NUM_THREADS=1 .venv-libraries/bin/pytest -q -n 2 tests/test_other_libraries.py

test-stored:
	$(MAKE) .venv-stored/has-dev VENV=.venv-stored PIP_OPTIONS=scikit-learn==1.9.0
	.venv-stored/bin/pytest -q tests/releases

test-install:
	PYTHON=$(PYTHON) bash .ci/test-install

lint: $(VENV)/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

docs: $(VENV)/has-docs
	rm -rf build/html docs/generated
	$(BIN)/sphinx-build -q -W --keep-going docs build/html

outputs: $(VENV)/has-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m tests.manual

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
