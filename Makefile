PYTHON ?= python3
BIN := .venv/bin
PYTEST_ALONE := $(BIN)/pytest -m 'alone and not slow'
# Most tests wait more than they compute. They are handed out one by one, in conftest.py's order.
PYTEST_REST := $(BIN)/pytest -m 'not alone and not slow' -n 6 --dist load --maxschedchunk 1
export PATH := $(PATH):$(CURDIR)/.tools/bin
# Each module is compiled once, when it is first imported. Most that are installed never are.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-alone test-all lint bench chaos redis

demo: .venv/.demo redis
	@$(BIN)/python -m example_project.demo

# The fault run leaves room for lint, which uses one core.
test: .venv/.dev redis
	@$(MAKE) --no-print-directory -j2 lint test-alone
	$(PYTEST_REST)

test-alone: .venv/.dev redis
	$(PYTEST_ALONE)

# Also the other installs, and the set-ups that fetch RabbitMQ, Valkey, and other versions
# of Python, Celery and Redis.
test-all: test
	$(BIN)/pytest -m slow -o faulthandler_timeout=1800

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.dev redis
	$(BIN)/python -m tests.benchmarks $(ARGS)

chaos: .venv/.dev redis
	$(BIN)/python -m tests.chaos $(ARGS)

redis:
	@.ci/fetch-redis

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check --no-compile -e '.[dev]'
	@touch $@ .venv/.demo
