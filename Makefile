# Each target sets up what it needs in .venv, from the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c $(CONSTRAINTS)

.PHONY: demo test lint benchmark

demo: $(VENV)/.product
	$(BIN)/rayabc run scoreboard

test: $(VENV)/.tools
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make benchmark NAME=peers runs benchmarks/peers.py.
NAME ?= speed
benchmark: $(VENV)/.tools
	$(BIN)/python -m benchmarks.$(NAME)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
	  "rayabc needs Python 3.11 or later. Name one: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	@echo "Installing rayabc in $(VENV), which takes a minute or two."
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.tools: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	@echo "Installing rayabc and its test tools in $(VENV), which takes a minute or two."
	$(INSTALL) --editable ".[dev]"
	@touch $@ $(VENV)/.product
