PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.has-core
	$(BIN)/oddsmith compare example:default "default ~ balance + income + student" \
		--cost Yes=4 --save credit.oddsmith
	$(BIN)/oddsmith predict credit.oddsmith examples/new_customers.csv --keep customer

test: $(VENV)/.has-test
	$(BIN)/pytest

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Those two variables hold the peers' BLAS to a slower kernel. ROWS picks rows by name.
bench: $(VENV)/.has-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ROWS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter core,$*),,[$*])"
	touch $@
