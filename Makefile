PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 4 --dist worksteal
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: demo test test-all lint bench chaos redis

demo: .venv/.demo redis
	@$(BIN)/python -m example_project.demo

test: lint redis
	$(PYTEST)

# Also the set-ups that fetch RabbitMQ, Valkey, and other versions of Python, Celery and Redis.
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
	$(BIN)/python -m pip install -q --disable-pip-version-check -e '.[dev]'
	@touch $@ .venv/.demo
