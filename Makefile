PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-all setup lint bench

run: setup
	$(BIN)/quadpk run $(ARGS)

# With a test on each core, the libraries' own threads would only spin.
test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m 'not slow' $(ARGS)

test-all: test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m slow $(ARGS)

setup: .venv/dev-installed

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2

bench: .venv/bench-installed
	$(BIN)/python benchmarks/speed.py $(ARGS)

.venv/%-installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
