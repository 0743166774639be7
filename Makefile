PYTHON ?= python3
BIN := .venv/bin
# Hands tests out one by one, in conftest.py's order.
IN_ORDER := --dist load --maxschedchunk 1
export PATH := $(PATH):$(CURDIR)/.tools/bin
# Each module is compiled once, when it is first imported. Most that are installed never are.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo web screenshot test test-alone test-untimed test-all coverage lint bench chaos redis chromium

demo: .venv/.demo redis
	@$(BIN)/python -m example_project.demo

web: .venv/.web redis
	@$(BIN)/python -m example_project.web_demo

# Writes docs/web-page.png.
screenshot: .venv/.dev redis chromium
	$(BIN)/python -m tests.web.screenshot $(ARGS)

# Lint and the untimed tests take only the CPU time that the tests which run alone leave over.
# The others wait much, so six of them share two cores.
test: .venv/.dev redis chromium
	@$(MAKE) --no-print-directory -j2 test-alone test-untimed
	$(BIN)/pytest -m 'not (alone or untimed or heavy or slow)' -n 6 $(IN_ORDER)

test-alone: .venv/.dev redis
	$(BIN)/pytest -m 'alone and not heavy'

test-untimed: .venv/.dev redis
	@nice -n 19 $(MAKE) --no-print-directory lint
	nice -n 19 $(BIN)/pytest -m untimed

# Also the heavy tests, and the set-ups that fetch RabbitMQ, Valkey, and other versions
# of Python, Celery and Redis.
test-all: test
	$(BIN)/pytest -m 'heavy or slow' -o faulthandler_timeout=1800

# Measures beats, workers, scripts and commands too. It can't see the keeper, which starts without
# `site`, nor a process that a test kills or leaves frozen. The tests that run alone have no CPU
# time to spare for it.
coverage: .venv/.dev redis chromium
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest -m 'not (alone or untraceable or slow)' -n 4 $(IN_ORDER)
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

chromium:
	@.ci/fetch-chromium

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e .
	@touch $@

.venv/.web: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e '.[web,holidays]'
	@touch $@ .venv/.demo

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check --no-compile -e '.[dev]'
	@touch $@ .venv/.demo .venv/.web
