PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
# Only the modules that are used get compiled, and the tests' many processes share that work.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow lint install-check setup

run: setup
	$(BIN)/python train.py experiment=quick

test: setup
	$(MAKE) --jobs 2 lint install-check
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install-check:
	$(BIN)/python scripts/check_install.py

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
