PYTHON ?= python3
BIN := .venv/bin
ALONE := -m 'alone and not slow'
# Most tests wait more than they compute. They are handed out one by one, in conftest.py's order.
REST := -m 'not alone and not slow' -n 6 --dist load --maxschedchunk 1
export PATH := $(PATH):$(CURDIR)/.tools/bin
# Each module is compiled once, when it is first imported. Most that are installed never are.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-alone test-all coverage lint bench chaos redis

demo: .venv/.demo redis
	@$(BIN)/python -m example_project.demo

# The fault run leaves room for lint, which uses one core.
test: .venv/.dev redis
	@$(MAKE) --no-print-directory -j2 lint test-alone
	$(BIN)/pytest $(REST)

test-alone: .venv/.dev redis
	$(BIN)/pytest $(ALONE)

# Also the other installs, and the set-ups that fetch RabbitMQ, Valkey, and other versions
# of Python, Celery and Redis.
test-all: test
	$(BIN)/pytest -m slow -o faulthandler_timeout=1800

# Measures beats, workers, scripts and commands too. It can't see the keeper, which starts without
# `site`, nor a process that a test kills or leaves frozen. It leaves out the tests that run alone:
# they have no CPU time to spare for it.
coverage: .venv/.dev redis
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest $(REST) -n 4
	$(BIN)/coverage combine -q
	$(BIN)/coverage report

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
