PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests start thousands of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint bench score chaos outside

demo: $(VENV)/.demo
	$(BIN)/watchbill demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest -n 4 -m "not slow" $(ARGS)

test-all: $(VENV)/.dev
	$(BIN)/pytest -n 4 $(ARGS)

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# Follows the advice in seeded incidents, and exits 1 if it harms one or ends too few. About 12 minutes.
score: $(VENV)/.dev
	$(BIN)/python -m benchmarks.score $(ARGS)

# 1,000 faults under 60,000 jobs on each framework. `make -j2 chaos` runs the two at once.
chaos: chaos-celery chaos-rq
chaos-%: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m chaos --framework $* $(ARGS)

# Celery's and RQ's own tests, on stock and on Watchbill.
outside: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m outside $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One stamp for each extra, so that the demo does not wait for the test tools.
$(VENV)/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e ".[$*]"
	touch $@
