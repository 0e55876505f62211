PYTHON ?= python3
CONDA ?= micromamba
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test test-long test-integration lint install

demo: .venv/.base
	$(BIN)/roigate demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --ignore tests/integration -m "not long"

test-long: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --ignore tests/integration -m long

test-integration: .venv/.integration .integration/mlflow/.done .integration/tools/.done
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/integration

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: .venv/.base

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/.base

.venv/.integration: .venv/.dev
	$(INSTALL) --editable '.[dev,spark]'
	touch $@

.integration/mlflow/.done: tests/integration/mlflow-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

# Kubernetes's control plane, from conda-forge. Set CONDA=conda if you have no micromamba.
.integration/tools/.done: tests/integration/tools.txt
	rm -rf $(@D)
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge --file $<
	touch $@
