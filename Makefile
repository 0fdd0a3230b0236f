PYTHON ?= python3
VENV ?= .venv
RABBITMQ4 ?= .venv-rabbitmq4
BIN := $(VENV)/bin
# The tests start thousands of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-rabbitmq4 lint bench score chaos outside

demo: $(VENV)/.demo
	$(BIN)/watchbill demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest -n 4 -m "not slow" $(ARGS)

test-all: $(VENV)/.dev
	$(BIN)/pytest -n 4 $(ARGS)

# The tests that need RabbitMQ, the slow ones too, on conda-forge's 4.x in place of the system's. Needs micromamba.
test-rabbitmq4: $(VENV)/.dev $(RABBITMQ4)/bin/rabbitmq-server
	RABBITMQ_BIN=$(abspath $(RABBITMQ4))/bin $(BIN)/pytest -n 4 -m rabbitmq $(ARGS)

$(RABBITMQ4)/bin/rabbitmq-server:
	micromamba create --yes --quiet --prefix $(abspath $(RABBITMQ4)) --channel conda-forge 'rabbitmq-server=4.*'

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# Follows the advice in seeded incidents, and exits 1 if it harms one or ends too few.
score: $(VENV)/.dev
	$(BIN)/python -m benchmarks.score $(ARGS)

# 1,000 faults under 60,000 jobs on each framework. `make -j2 chaos` runs the two at once.
chaos: chaos-celery chaos-rq
# Celery on RabbitMQ, with kills of the broker and of the store among the faults.
chaos-rabbitmq: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m chaos --framework rabbitmq --faults 500 --jobs 100000 $(ARGS)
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
