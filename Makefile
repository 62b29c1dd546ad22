PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --no-compile --constraint constraints.txt
# pip would compile on one core, and every package's own tests too. Some of torch's files are for a newer Python.
COMPILE := $(BIN)/python -m compileall -qq -j 0 -x '/tests/' $(VENV)/lib hero_flwr || true
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-all test-release lint install

demo: $(VENV)/.core
	$(BIN)/hero demo

test: install
	$(PYTEST) -m 'not exhaustive and not before_release'

# The matrices over every method, and the long tests of Ray and deployments.
test-all: install
	$(PYTEST) -m exhaustive

# What CI has no time for, such as every method on Ray.
test-release: install
	$(PYTEST) -m before_release

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.all

.PHONY: docs
docs: $(VENV)/.docs
	$(BIN)/mkdocs build

$(VENV)/.docs: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[docs]'
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hero_flwr needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	$(COMPILE)
	touch $@

$(VENV)/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev,graph,pretrained,privacy]'
	$(COMPILE)
	touch $@ $(VENV)/.core
