# Needs only make and Python 3.11 or newer. Each target first sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Otherwise each process that a test starts would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint wheel-test clean

run: $(VENV)/has-package
	$(BIN)/hloreduce-run examples/statistics.mlir --input="2x4xf32=[3 1 4 1][5 9 2 6]" --explain

test: $(VENV)/has-tools
	$(BIN)/lit --succinct --verbose test examples
	$(BIN)/pytest --quiet --numprocesses=auto --maxprocesses=8

lint: $(VENV)/has-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-test: $(VENV)/has-tools
	PYTHON="$(abspath $(BIN))/python" .ci/wheel-test

clean:
	rm -rf .venv build dist

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Need Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-tools: EXTRAS := [test,lint]
$(VENV)/has-package $(VENV)/has-tools: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable ".$(EXTRAS)"
	touch $@
