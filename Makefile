PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench gpu

demo: $(VENV)/.has-core
	$(BIN)/oddsmith compare example:default "default ~ balance + income + student" \
		--cost Yes=4 --save credit.oddsmith
	$(BIN)/oddsmith predict credit.oddsmith examples/new_customers.csv --keep customer

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Those two variables hold the peers' BLAS to a slower kernel. ROWS picks rows by name.
bench: $(VENV)/.has-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ROWS)

# GPU_PYTHON names an interpreter that has the libraries already, and installs nothing.
ON_CARD := ODDSMITH_TEST_GPU=1 PYTHONPATH=src:tests $(or $(GPU_PYTHON),$(BIN)/python)
METHOD_TESTS := estimators hard_cases logistic neighbours partial_fit properties reference
gpu: $(if $(GPU_PYTHON),,$(VENV)/.has-test $(VENV)/.has-cuda $(VENV)/.has-gpu-bench)
	$(ON_CARD) -m pytest tests/card
	$(ON_CARD) -m pytest -p card.everywhere $(METHOD_TESTS:%=tests/test_%.py)
	$(ON_CARD) -m benchmarks.gpu $(ROWS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter core,$*),,[$*])"
	touch $@
